//! Prints stacks with their functions' names.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};

use super::frame::Frame;
use crate::reader::Catalog;
use crate::report::describe;
use crate::symbols::{Symbols, files};
use crate::units::printable;

pub struct Printer<W> {
    pub output: W,
    symbols: Symbols,
    /// Describes each build that could not be found.
    pub missing: BTreeSet<String>,
}

impl<W: Write> Printer<W> {
    pub fn new(output: W) -> Self {
        Self {
            output,
            symbols: Symbols::default(),
            missing: BTreeSet::new(),
        }
    }

    /// Copies `log`, with names in its frames.
    pub fn copy(&mut self, log: impl BufRead) -> io::Result<()> {
        let mut stack = Vec::new();
        for line in log.split(b'\n') {
            let line = line?;
            let frame = Frame::parse(&line);
            if frame.as_ref().is_none_or(|frame| frame.number == 0) {
                self.frames(&std::mem::take(&mut stack))?;
            }
            match frame {
                Some(frame) => stack.push(frame),
                None => self.output.write_all(&[&line[..], b"\n"].concat())?,
            }
        }
        self.frames(&stack)
    }

    /// Prints one stack, given innermost first.
    pub fn frames(&mut self, frames: &[Frame]) -> io::Result<()> {
        let Some(first) = frames.first() else {
            return Ok(());
        };
        let mut catalog = Catalog::default();
        let stack = frames.iter().rev().fold(0, |caller, frame| {
            let module = catalog.modules.number(frame.module.clone());
            catalog.stack(caller, module, frame.address)
        });
        self.stack(&catalog, stack, &first.margin, first.number)
    }

    /// Prints a stack of `catalog`, with `margin` before each line and numbers from `first`.
    fn stack(
        &mut self,
        catalog: &Catalog,
        stack: u32,
        margin: &[u8],
        first: u32,
    ) -> io::Result<()> {
        let modules = catalog.modules.values().iter();
        for module in modules.filter(|module| files::find(module).is_err()) {
            let mut name = printable(&module.path.to_string_lossy());
            if !module.build_id.is_empty() {
                name += &format!(" with build id {}", files::hexadecimal(&module.build_id));
            }
            self.missing.insert(name);
        }
        let stack = self.symbols.resolve(catalog)[stack as usize];
        for (symbol, number) in self.symbols.frames(stack).zip(u64::from(first)..) {
            self.output.write_all(margin)?;
            let place = describe(&self.symbols.table[symbol]);
            writeln!(self.output, "#{number} {place}")?;
        }
        Ok(())
    }
}
