//! How much more memory this process can use before the kernel kills something.

use std::fs;
use std::path::Path;

/// For each version of control groups: its controller as `/proc/self/cgroup` names it, its folder,
/// the file of a group's limit, and the line of `memory.stat` with what cannot be dropped.
const CONTROL_GROUPS: [[&str; 4]; 2] = [
    ["", "/sys/fs/cgroup", "memory.max", "anon"],
    [
        "memory",
        "/sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "total_rss",
    ],
];

/// The least of what the machine has, and what each of our control groups allows.
pub fn bytes() -> Option<u64> {
    let machine = |name| field(Path::new("/proc/meminfo"), name)?.checked_mul(1024);
    let swap = machine("SwapFree:").unwrap_or(0);
    let mut rooms = Vec::from_iter(machine("MemAvailable:").map(|free| free.saturating_add(swap)));
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    for [controller, root, limit, used] in CONTROL_GROUPS {
        let own = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let is_it = controllers.split(',').any(|name| name == controller);
            is_it.then_some(Path::new(path))
        });
        // A container sees its own group as the root, and none of the others.
        let folders = own.into_iter().flat_map(Path::ancestors);
        rooms.extend(folders.filter_map(|group| {
            let folder = Path::new(root).join(group);
            let used = field(&folder.join("memory.stat"), used).unwrap_or(0);
            let swap = number(&folder.join("memory.swap.max")).map_or(swap, |it| it.min(swap));
            let room = number(&folder.join(limit))?.saturating_sub(used);
            Some(room.saturating_add(swap))
        }));
    }
    rooms.into_iter().min()
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// The number after `name`, on the line that begins with it.
fn field(file: &Path, name: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next() == Some(name)).then(|| words.next()?.parse().ok())?
    })
}
