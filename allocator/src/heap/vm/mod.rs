//! Pages: getting them from the kernel and giving them back, and knowing whose each address is.

pub(crate) mod density;
pub(crate) mod page_map;
pub(crate) mod pages;
pub(crate) mod unmap_later;
