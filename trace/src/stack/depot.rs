//! Keeps stacks in memory, each once, under numbers that last.
//!
//! An [`Unwinder`] numbers stacks afresh whenever a library has been replaced. The depot knows a frame
//! by its file and its address in that file, so its numbers outlive `dlclose`, and loading a library
//! again adds nothing.

use super::loader::Loader;
use super::object::CodeRange;
use super::tree::{CAPACITY, Tree};
use super::walk::Unwinder;
use crate::{Module, Record};

const MODULES: usize = 4096;
const TEXT: usize = 1 << 20;
/// Stands for a frame or module that there was no room for.
const LOST: u32 = u32::MAX;

/// A frame of a kept stack.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KeptFrame {
    /// Within the call instruction, as in the module's file.
    pub address: u64,
    /// A lower number, or 0 for the outermost frame.
    pub caller: u32,
    /// 0 for code that is in no file.
    pub module: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct KeptModule {
    /// As it was when the module was first seen.
    code: CodeRange,
    bias: u64,
    /// Where its path starts in the text, where its build id starts, and where that ends.
    text: [u32; 3],
    _unused: u32,
}

/// The frames and modules of a [`Depot`]. They only grow. Any bytes are valid, so that a copy from
/// another process can be read.
#[repr(C)]
pub struct Stacks {
    /// The last frame, the last module, and the length of the text.
    pub(crate) used: [u64; 3],
    pub(crate) modules: [KeptModule; MODULES],
    pub(crate) text: [u8; TEXT],
    pub(crate) frames: [KeptFrame; CAPACITY],
}

impl Stacks {
    /// No frame has so high a number.
    pub const MOST_FRAMES: usize = CAPACITY;

    /// All frames, by number. The first stands for the empty stack.
    pub fn frames(&self) -> &[KeptFrame] {
        &self.frames[..=self.used[0] as usize % CAPACITY]
    }

    /// The numbers of the frames of `stack`, innermost first.
    pub fn walk(&self, stack: u32) -> impl Iterator<Item = u32> + Clone {
        let caller = |&number: &u32| {
            let frame = self.frames().get(number as usize)?;
            Some(frame.caller).filter(|caller| (1..number).contains(caller))
        };
        let is_frame = |&number: &u32| number != 0 && (number as usize) < self.frames().len();
        core::iter::successors(Some(stack).filter(is_frame), caller)
    }

    /// The modules, from number 1 on, which is the program.
    pub fn modules(&self) -> impl Iterator<Item = (Module<'_>, CodeRange)> {
        (1..).map_while(|number| self.module(number))
    }

    /// The module that has this number.
    pub fn module(&self, number: u32) -> Option<(Module<'_>, CodeRange)> {
        let is_known = (1..=self.used[1]).contains(&number.into());
        let kept = self.modules.get(number as usize).filter(|_| is_known)?;
        let [start, middle, end] = kept.text.map(|place| place as usize);
        let module = Module {
            path: self.text.get(start..middle)?,
            build_id: self.text.get(middle..end)?,
            bias: kept.bias,
        };
        Some((module, kept.code))
    }

    fn number_module(&mut self, new: &Module<'_>) -> Option<u32> {
        let is_same = |(old, _): (Module, _)| (old.path, old.build_id) == (new.path, new.build_id);
        if let Some(index) = self.modules().position(is_same) {
            return Some(index as u32 + 1);
        }
        let (number, start) = (self.used[1] as usize + 1, self.used[2] as usize);
        let middle = start + new.path.len();
        let end = middle + new.build_id.len();
        let room = self.text.get_mut(start..end)?;
        (room.iter_mut().zip(new.path.iter().chain(new.build_id)))
            .for_each(|(to, from)| *to = *from);
        let kept = self.modules.get_mut(number)?;
        (kept.bias, kept.text) = (new.bias, [start, middle, end].map(|place| place as u32));
        self.used = [self.used[0], number as u64, end as u64];
        Some(number as u32)
    }
}

/// Translates an unwinder's records into [`Stacks`].
#[repr(C)]
struct Keeper {
    stacks: Stacks,
    tree: Tree,
    /// The unwinder's last frame and last module.
    last: (usize, usize),
    /// Our number for each of the unwinder's frames.
    frames: [u32; CAPACITY],
    /// Our number for each of its modules, and the bias that it has now.
    modules: [(u32, u64); MODULES],
}

impl Keeper {
    fn take(&mut self, record: &Record<'_>, loader: &Loader) {
        match *record {
            Record::Module(ref module) => {
                self.last.1 += 1;
                let number = self.stacks.number_module(module).unwrap_or(LOST);
                self.modules[self.last.1 % MODULES] = (number, module.bias);
            }
            Record::Frame {
                caller,
                module,
                address,
            } => {
                let (module, bias) = self.modules[module as usize % MODULES];
                self.note_code(module, bias.wrapping_add(address), loader);
                let frame = KeptFrame {
                    address,
                    caller: self.frames[caller as usize % CAPACITY],
                    module,
                };
                self.last.0 += 1;
                self.frames[self.last.0 % CAPACITY] = self.number(frame).unwrap_or(LOST);
            }
            _ => self.last = (0, 0),
        }
    }

    /// Finds the code of `module`, the first time. `address` lies in it.
    fn note_code(&mut self, module: u32, address: u64, loader: &Loader) {
        if let Some(kept) = self.stacks.modules.get_mut(module as usize)
            && module != 0
            && kept.code.end == 0
            && let Some(object) = loader.object_at(address)
        {
            kept.code = object.code(kept.bias);
        }
    }

    fn number(&mut self, frame: KeptFrame) -> Option<u32> {
        if frame.caller == LOST || frame.module == LOST {
            return None;
        }
        // No address needs the high bits.
        let key = frame.address ^ u64::from(frame.module) << 52;
        if !self.tree.has_room_for(1) {
            return self.tree.find(frame.caller, key).ok();
        }
        let (number, is_new) = self.tree.callee(frame.caller, key);
        if is_new {
            self.stacks.frames[number as usize % CAPACITY] = frame;
            self.stacks.used[0] = number.into();
        }
        Some(number)
    }
}

/// Captures stacks and keeps them, up to [`Stacks::MOST_FRAMES`] distinct frames.
///
/// It takes 38 MB of address space, and touches 68 bytes for each frame and 1 MB besides. Zeroed memory
/// is an empty depot, and the only way to make one. Its [`Stacks`] come first.
#[repr(C)]
pub struct Depot {
    keeper: Keeper,
    unwinder: Unwinder,
}

impl Depot {
    /// The number of the caller's stack, which is that of its innermost frame. `None` if it is a new one
    /// and the depot is full. Frames in `libtapmalloc.so` are left out.
    #[inline(always)]
    pub fn capture(&mut self, loader: &Loader) -> Option<u32> {
        if self.keeper.stacks.used[1] == 0 {
            self.introduce_program(loader);
        }
        let keeper = &mut self.keeper;
        let number = (self.unwinder).capture(loader, &mut |record| keeper.take(record, loader));
        Some(keeper.frames[number as usize % CAPACITY]).filter(|&number| number != LOST)
    }

    /// Makes the program module 1, as readers of profiles expect.
    #[cold]
    fn introduce_program(&mut self, loader: &Loader) {
        if let Some(address) = loader.program_code() {
            let keeper = &mut self.keeper;
            (self.unwinder).introduce(address, loader, &mut |record| keeper.take(record, loader));
            keeper.note_code(1, address, loader);
        }
    }

    /// See [`Unwinder::forget_pages`].
    pub fn forget_pages(&mut self) {
        self.unwinder.forget_pages();
    }

    /// What has been kept.
    pub fn stacks(&self) -> &Stacks {
        &self.keeper.stacks
    }
}
