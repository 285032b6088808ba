//! Reads and changes the settings that the `TAPMALLOC_` variables give.
//!
//! A setting's name is that of its variable, in any case and with or without the prefix. For values
//! that hold from the first allocation, and that variables override, see [`defaults!`](crate::defaults).
//!
//! ```
//! use tapmalloc::settings::{self, Value};
//!
//! settings::set("trim_threshold", "64 MiB")?;
//! assert_eq!(settings::get("trim_threshold")?, Value::Number(64 << 20));
//! # Ok::<(), settings::Error>(())
//! ```

mod types;

pub use self::types::{Error, Value};
use crate::config::{Key, Kind};
use crate::{heap, hub};

/// Changes a setting now, whatever a variable has said. `value` is written as in the variable, and
/// an empty one brings back tapmalloc's own default.
///
/// # Errors
/// [`Error::OnlyAtStart`] for a setting that cannot change in a running program, and
/// [`Error::Unknown`], [`Error::Invalid`] or [`Error::Failed`].
pub fn set(name: &str, value: &str) -> Result<(), Error> {
    let key = find(name)?;
    let (name, kind) = (key.setting().name, key.setting().kind);
    if !key.setting().is_live {
        return Err(Error::OnlyAtStart { name });
    }
    let expected = kind.description();
    let new = (!value.trim_ascii().is_empty())
        .then(|| (kind.parse(value.as_bytes())).ok_or(Error::Invalid { name, expected }))
        .transpose()?;
    // A handler may run under the locks that starting a thread takes.
    if key == Key::Background && new == Some(1) && (hub::get().in_handler)() {
        return Err(Error::Failed(libc::EDEADLK));
    }
    let old = key.get();
    key.replace(new);
    apply(key).inspect_err(|_| key.replace(old))
}

/// Acts on the new value of `key`, where it is not simply read at its next use.
fn apply(key: Key) -> Result<(), Error> {
    heap::follow_setting(key).map_err(Error::Failed)
}

/// The value that a setting was last given, or else tapmalloc's own default.
///
/// # Errors
/// [`Error::Unknown`].
pub fn get(name: &str) -> Result<Value, Error> {
    let key = find(name)?;
    let setting = key.setting();
    // A default that is put in words is no value.
    let value = (key.get()).or_else(|| setting.kind.parse(setting.default.as_bytes()));
    let value = match setting.kind {
        Kind::Switch => value.map(|value| Value::Switch(value != 0)),
        Kind::Choice(words) => value.and_then(|index| Some(Value::Word(words.get(index)?))),
        Kind::Text => key.text().map(Value::Text),
        _ => value.map(Value::Number),
    };
    Ok(value.unwrap_or(Value::Unset))
}

fn find(name: &str) -> Result<Key, Error> {
    // A constructor may call before ours has read the variables.
    heap::start();
    Key::named(name.as_bytes()).ok_or(Error::Unknown)
}
