//! A program's own defaults. There are no settings on this target.

/// Has no effect.
#[macro_export]
macro_rules! defaults {
    ($($name:ident = $value:expr),* $(,)?) => {
        const _: &str = ::core::concat!($($value),*);
    };
}
