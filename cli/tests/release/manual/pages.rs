//! The project's Markdown files, split into prose and fenced blocks.

use std::sync::LazyLock;

use tapmalloc_harness::{Run, root};

use crate::support::read;

pub struct Page {
    /// From the root of the checkout.
    pub path: String,
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// The file and the line.
    pub place: String,
    pub language: String,
    pub code: String,
}

pub struct Command {
    pub text: String,
    /// The lines that a `console` block shows after it.
    pub output: Vec<String>,
}

pub fn pages() -> &'static [Page] {
    static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| {
        let list = Run::new("git").args(["ls-files", "-co", "--exclude-standard", "*.md"]);
        let paths = list.current_dir(root()).succeeds().stdout;
        paths.lines().map(Page::read).collect()
    });
    &PAGES
}

impl Page {
    fn read(path: &str) -> Self {
        let (mut prose, mut blocks, mut open) = (String::new(), Vec::new(), None::<Block>);
        for (index, line) in read(root().join(path)).lines().enumerate() {
            match (line.trim().strip_prefix("```"), &mut open) {
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (Some(language), None) => {
                    open = Some(Block {
                        place: format!("{path}:{}", index + 1),
                        language: language.to_owned(),
                        code: String::new(),
                    });
                }
                (None, Some(block)) => block.code += &format!("{line}\n"),
                (None, None) => prose += &format!("{line}\n"),
            }
        }
        Self {
            path: path.to_owned(),
            prose,
            blocks,
        }
    }

    /// The commands of the `sh` and `console` blocks, without their comments.
    pub fn commands(&self) -> Vec<Command> {
        let mut commands: Vec<Command> = Vec::new();
        for block in &self.blocks {
            let prompt = match block.language.as_str() {
                "sh" => "",
                "console" => "$ ",
                _ => continue,
            };
            let code = block.code.replace("\\\n", " ");
            for line in code.lines().filter(|line| !line.is_empty()) {
                match line.strip_prefix(prompt) {
                    Some(text) => commands.push(Command {
                        text: text.split(" # ").next().unwrap().to_owned(),
                        output: Vec::new(),
                    }),
                    None => commands.last_mut().unwrap().output.push(line.to_owned()),
                }
            }
        }
        commands.retain(|command| !command.text.starts_with('#'));
        commands
    }

    /// What stands between backticks in the prose.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }
}
