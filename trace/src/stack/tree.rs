//! Numbers stacks: each is a frame and the stack of its caller.
//!
//! Nodes lie in the order of their numbers, so only as much memory is touched as there are frames.
//! A frame's callees form a digital search tree, which needs neither rebalancing nor rehashing.

use super::spread;

pub(super) const CAPACITY: usize = 1 << 19;

#[derive(Clone, Copy)]
struct Node {
    address: u64,
    /// The first callee, then the two subtrees of this node's siblings. 0 is none.
    links: [u32; 3],
}

/// Zeros are the empty tree. Node 0 is the empty stack.
pub(super) struct Tree {
    frames: u32,
    nodes: [Node; CAPACITY],
}

impl Tree {
    pub fn clear(&mut self) {
        self.frames = 0;
        self.nodes[0].links = [0; 3];
    }

    pub fn has_room_for(&self, frames: usize) -> bool {
        self.frames as usize + frames < CAPACITY
    }

    /// The number of the frame at `address` under `caller`, or else the node and link where it belongs.
    #[inline(always)]
    pub fn find(&mut self, caller: u32, address: u64) -> Result<u32, (u32, usize)> {
        let mut path = spread(address);
        let (mut node, mut link) = (caller, 0);
        loop {
            let next = self.node(node).links[link];
            if next == 0 {
                return Err((node, link));
            }
            if self.node(next).address == address {
                return Ok(next);
            }
            (node, link) = (next, 1 + (path >> 63) as usize);
            path <<= 1;
        }
    }

    /// The number of the frame at `address` under `caller`, and whether it is new.
    #[inline(always)]
    pub fn callee(&mut self, caller: u32, address: u64) -> (u32, bool) {
        let (node, link) = match self.find(caller, address) {
            Ok(known) => return (known, false),
            Err(place) => place,
        };
        self.frames += 1;
        let new = self.frames;
        self.node(node).links[link] = new;
        *self.node(new) = Node {
            address,
            links: [0; 3],
        };
        (new, true)
    }

    #[inline(always)]
    fn node(&mut self, number: u32) -> &mut Node {
        &mut self.nodes[number as usize % CAPACITY]
    }
}
