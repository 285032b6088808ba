//! A program's own defaults, as the note that `config` reads.

/// Gives the program its own defaults. They hold from the first allocation, and variables override
/// them.
///
/// Each name is that of a [setting](crate::settings), and each value a literal that its variable
/// would take. A mistake gets one line on standard error at start-up. Use it in the program's own
/// crate, and give each setting once.
///
/// ```
/// # #![forbid(unsafe_code)]
/// tapmalloc::defaults! {
///     arena_max = 4,
///     trim_threshold = "64 MiB",
/// }
///
/// # fn main() {
/// assert_eq!(tapmalloc::settings::get("arena_max").unwrap().to_string(), "4");
/// # }
/// ```
#[macro_export]
macro_rules! defaults {
    ($($name:ident = $value:expr),* $(,)?) => {
        const _: () = {
            const ENTRIES: &str =
                ::core::concat!($(::core::stringify!($name), "=", $value, "\0"),*);
            #[used]
            #[unsafe(link_section = ".note.tapmalloc")]
            static NOTE: $crate::internal::DefaultsNote<{ ENTRIES.len().next_multiple_of(4) }> =
                $crate::internal::DefaultsNote::new(ENTRIES);
        };
    };
}
