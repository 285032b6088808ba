//! The health check: a real call by each route, and whether its event came.

use core::ffi::CStr;
use core::fmt;

use super::probes::{Needs, PROBES, Probe};
use super::witness::Witness;
use crate::api::events::{Error, Kind};
use crate::hub;
use crate::hub::{Mode, Status};
use crate::os::errno;

/// Releases a page by each route, and reports whether a subscriber heard of it beforehand.
///
/// It installs the hooks as a subscription would, and other subscribers hear its calls. It uses
/// `dlopen` and stdio, so a handler must not call it.
pub fn check() -> Result<Health, Error> {
    errno::preserve(|| {
        let witness = Witness::new();
        let run_all = || PROBES.each_ref().map(|probe| (probe.run)(&witness));
        let outcomes = witness.listen(Kind::VM_UNMAPPED, run_all)?;
        let status = (hub::get().status)();
        let mut outcomes = outcomes.into_iter();
        let routes = PROBES.each_ref().map(|probe| Route {
            name: probe.name,
            reason: explain(probe, outcomes.next().flatten(), &status),
        });
        Ok(Health {
            mode: status.mode,
            routes,
        })
    })
}

/// Why a route was not seen, if it was not. `seen` is `None` if it could not be tried.
fn explain(probe: &Probe, seen: Option<bool>, status: &Status) -> Option<&'static CStr> {
    let shortfall = |otherwise| status.shortfall().unwrap_or(otherwise);
    let has_hooks = status.mode != Mode::None;
    Some(match (seen, probe.needs) {
        (Some(true), _) if status.mode == Mode::Reloc && is_missed_elsewhere(probe) => {
            c"a loaded object reaches this function in a way that cannot be redirected, which \
              only patch mode sees"
        }
        (Some(true), _) => return None,
        (_, Needs::Backstop) => c"no hook can see a system call that does not go through libc",
        (Some(false), Needs::Nothing) => c"the heap kept the pages, as its settings tell it to",
        (_, Needs::Hooks | Needs::LaterLoads | Needs::Patch) if !has_hooks => {
            shortfall(c"releases are declared external, and this one was not emitted")
        }
        (None, _) => c"not tried: this system lacks the call, or refused what it needs",
        (_, Needs::LaterLoads) if !status.later_loads => {
            c"libc's symbol table is read-only here; subscribe again after each dlopen"
        }
        (_, Needs::Patch) if status.mode != Mode::Patch => {
            shortfall(c"libc makes this call internally, which only patch mode sees")
        }
        _ => c"the call missed the hook: another hooker may have taken its place",
    })
}

/// The probe's call shows only that this library's own slot leads to the hook.
fn is_missed_elsewhere(probe: &Probe) -> bool {
    let functions = match probe.needs {
        Needs::Nothing | Needs::Backstop => &[][..],
        _ if probe.name == c"free" => &[c"free", c"realloc"],
        _ => &[probe.name],
    };
    functions.iter().copied().any(tapmalloc_reloc::is_bypassed)
}

/// What [`check`] found. It displays as a table.
#[derive(Clone, Debug)]
pub struct Health {
    mode: Mode,
    routes: [Route; PROBES.len()],
}

impl Health {
    /// The mode in use.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Every route. Later versions may add some.
    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// The route called `name`.
    pub fn route(&self, name: &str) -> Option<&Route> {
        self.routes.iter().find(|route| route.name() == name)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "hook mode: {}", self.mode)?;
        self.routes.iter().try_for_each(|route| {
            write!(out, "\n  {:<16} ", route.name())?;
            match route.reason() {
                None => out.write_str("seen"),
                Some(reason) => write!(out, "not seen ({reason})"),
            }
        })
    }
}

/// One way to release memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    name: &'static CStr,
    reason: Option<&'static CStr>,
}

impl Route {
    /// Its name, such as `munmap`.
    pub fn name(&self) -> &'static str {
        self.name.to_str().unwrap_or_default()
    }

    /// Whether its event came.
    pub fn is_seen(&self) -> bool {
        self.reason.is_none()
    }

    /// Why its event did not come.
    pub fn reason(&self) -> Option<&'static str> {
        Some(self.reason?.to_str().unwrap_or_default())
    }

    /// For the C API: the name and the reason.
    #[doc(hidden)]
    pub fn c_strings(&self) -> (&'static CStr, Option<&'static CStr>) {
        (self.name, self.reason)
    }
}
