//! Functions that only allocate for their callers, who are charged instead.

/// Names that mean nothing else in the programs and libraries that have them. A container or an
/// arena is no wrapper: that it holds the memory is worth knowing.
const WELL_KNOWN: &[&str] = &[
    // gnulib, libiberty, git, OpenSSH, bash and many more
    "xmalloc xcalloc xrealloc xzalloc xstrdup xstrndup xmemdup xmemdup0 xmemdupz xmallocz xnmalloc \
     xnrealloc x2realloc x2nrealloc xpalloc xreallocarray xrecallocarray xcharalloc ximalloc \
     xicalloc xirealloc xizalloc ximemdup ximemdup0 xmemalign sh_xmalloc sh_xrealloc \
     rpl_malloc rpl_calloc rpl_realloc emalloc ecalloc erealloc estrdup \
     safe_malloc safe_calloc safe_realloc",
    // Redis and Valkey
    "zmalloc zmalloc_* zcalloc zcalloc_* zrealloc zrealloc_* ztrymalloc* ztrycalloc* ztryrealloc* \
     zstrdup valkey_malloc valkey_calloc valkey_realloc",
    // GLib
    "g_malloc g_malloc0 g_malloc_n g_malloc0_n g_realloc g_realloc_n g_try_malloc* g_try_realloc* \
     g_strdup g_strndup g_memdup g_memdup2 g_slice_alloc g_slice_alloc0",
    // OpenSSL and BoringSSL
    "CRYPTO_malloc CRYPTO_zalloc CRYPTO_calloc CRYPTO_realloc CRYPTO_clear_realloc CRYPTO_strdup \
     CRYPTO_strndup CRYPTO_memdup OPENSSL_malloc OPENSSL_zalloc OPENSSL_calloc OPENSSL_realloc",
    // SQLite
    "sqlite3_malloc sqlite3_malloc64 sqlite3_realloc sqlite3_realloc64 sqlite3Malloc \
     sqlite3MallocZero sqlite3Realloc sqlite3DbMalloc* sqlite3DbRealloc*",
    // CPython, Perl, Ruby, Lua and HotSpot
    "PyMem_Malloc PyMem_Calloc PyMem_Realloc PyMem_RawMalloc PyMem_RawCalloc PyMem_RawRealloc \
     PyObject_Malloc PyObject_Calloc PyObject_Realloc _PyMem_RawMalloc _PyMem_RawCalloc \
     _PyMem_RawRealloc _PyObject_Malloc _PyObject_Calloc _PyObject_Realloc \
     Perl_safesysmalloc Perl_safesyscalloc Perl_safesysrealloc \
     ruby_xmalloc* ruby_xcalloc* ruby_xrealloc* ruby_sized_xrealloc* objspace_xmalloc0 \
     luaM_malloc_ luaM_realloc_ luaM_saferealloc_ os::malloc os::realloc \
     AllocateHeap ReallocateHeap",
    // LLVM and binutils
    "llvm::allocate_buffer llvm::safe_malloc llvm::safe_calloc llvm::safe_realloc \
     bfd_malloc bfd_zmalloc bfd_realloc",
    // FFmpeg, nginx, libuv, libevent, Mozilla and SDL
    "av_malloc av_mallocz av_calloc av_realloc av_malloc_array av_realloc_array av_strdup \
     ngx_alloc ngx_calloc ngx_memalign uv__malloc uv__calloc uv__realloc \
     event_mm_malloc_ event_mm_calloc_ event_mm_realloc_ moz_xmalloc moz_xcalloc moz_xrealloc \
     SDL_malloc SDL_calloc SDL_realloc",
];

/// The default is no wrappers.
#[derive(Default)]
pub struct Wrappers {
    /// The user's patterns, each with whether it has matched.
    named: Vec<(String, bool)>,
    well_known: Vec<&'static str>,
}

impl Wrappers {
    pub fn new(named: &[String], well_known: bool) -> Self {
        let lists = WELL_KNOWN.iter().filter(|_| well_known);
        Self {
            named: (named.iter().map(|name| (name.trim().to_owned(), false))).collect(),
            well_known: lists.flat_map(|list| list.split_whitespace()).collect(),
        }
    }

    pub(super) fn include(&mut self, function: &str) -> bool {
        let bare = bare_name(function);
        let mut found = false;
        for (pattern, has_matched) in &mut self.named {
            if matches(pattern, &bare) || matches(pattern, function) {
                (found, *has_matched) = (true, true);
            }
        }
        found || (self.well_known.iter()).any(|pattern| matches(pattern, &bare))
    }

    /// The user's patterns that no function has matched.
    pub fn unmatched(&self) -> impl Iterator<Item = &str> {
        let unmatched = self.named.iter().filter(|(_, has_matched)| !has_matched);
        unmatched.map(|(pattern, _)| pattern.as_str())
    }
}

/// A function's name without its parameters and template arguments.
fn bare_name(function: &str) -> String {
    let function = function.replace("(anonymous namespace)::", "");
    let (mut bare, mut depth) = (String::new(), 0_usize);
    for character in function.chars() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    bare.trim_end_matches(" const").replace("::::", "::")
}

/// Whether `pattern`, in which `*` is any text, is the whole of `name`.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    inner.is_some_and(|inner| {
        let mut parts = middle.split('*');
        (parts.try_fold(inner, |text, part| Some(text.split_once(part)?.1))).is_some()
    })
}
