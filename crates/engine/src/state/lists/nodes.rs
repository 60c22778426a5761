//! The memory under [`super::Lists`]: each row lies right after its links, in as few units as they need together.
//! Nothing ever moves, so growing copies nothing and touches no more memory than it uses.

use crate::state::cache::prefetch;

type Unit = [u8; 16];

const CHUNK_UNITS: usize = 1 << 15;
/// A row that would need more has a box of its own, and its node holds the number of that.
const NODE_UNITS_MAX: usize = 32;
const LENGTH_AT: usize = 20;
const ROW_AT: usize = 22;
const BOXED: u16 = u16::MAX;

/// The numbers that a node holds.
#[derive(Clone, Copy)]
pub enum Link {
    List,
    Before,
    After,
    /// Its index among its generation's members.
    Member,
    Generation,
}

#[derive(Default)]
pub struct Nodes {
    chunks: Vec<Vec<Unit>>,
    /// By their size in units.
    free: Vec<Vec<u32>>,
    boxes: Vec<Box<[u8]>>,
    free_boxes: Vec<u32>,
    bytes: usize,
}

fn units(length: u16) -> usize {
    (ROW_AT + if length == BOXED { size_of::<u32>() } else { length.into() }).div_ceil(size_of::<Unit>())
}

#[inline(always)]
fn number<const N: usize>(node: &[u8], at: usize) -> [u8; N] {
    *node[at..].first_chunk().expect("a node is at least two units")
}

impl Nodes {
    #[inline(always)]
    fn node(&self, node: u32) -> &[u8] {
        self.chunks[node as usize / CHUNK_UNITS][node as usize % CHUNK_UNITS..].as_flattened()
    }

    #[inline(always)]
    fn node_mut(&mut self, node: u32) -> &mut [u8] {
        self.chunks[node as usize / CHUNK_UNITS][node as usize % CHUNK_UNITS..].as_flattened_mut()
    }

    #[inline(always)]
    pub fn get(&self, node: u32, link: Link) -> u32 {
        u32::from_ne_bytes(number(self.node(node), link as usize * 4))
    }

    #[inline(always)]
    pub fn set(&mut self, node: u32, link: Link, value: u32) {
        self.node_mut(node)[link as usize * 4..][..4].copy_from_slice(&value.to_ne_bytes());
    }

    /// Every link, in the order of [`Link`].
    #[inline(always)]
    pub fn links(&self, node: u32) -> [u32; 5] {
        let node = self.node(node);
        std::array::from_fn(|link| u32::from_ne_bytes(number(node, link * 4)))
    }

    #[inline(always)]
    pub fn row(&self, node: u32) -> &[u8] {
        let node = self.node(node);
        match u16::from_ne_bytes(number(node, LENGTH_AT)) {
            BOXED => &self.boxes[u32::from_ne_bytes(number(node, ROW_AT)) as usize],
            length => &node[ROW_AT..][..length.into()],
        }
    }

    /// Adds a row that is given in parts.
    #[inline]
    pub fn add(&mut self, links: [u32; 5], parts: &[&[u8]]) -> u32 {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        if ROW_AT + length <= NODE_UNITS_MAX * size_of::<Unit>() {
            return self.write(links, length as u16, parts);
        }
        let number = self.free_boxes.pop().unwrap_or_else(|| {
            self.boxes.push(Box::default());
            self.boxes.len() as u32 - 1
        });
        self.boxes[number as usize] = parts.concat().into();
        self.bytes += length;
        self.write(links, BOXED, &[&number.to_ne_bytes()])
    }

    #[inline(always)]
    fn write(&mut self, links: [u32; 5], length: u16, parts: &[&[u8]]) -> u32 {
        let units = units(length);
        let node = self.free.get_mut(units).and_then(Vec::pop).unwrap_or_else(|| self.grow(units));
        let (head, mut row) = self.node_mut(node).split_at_mut(ROW_AT);
        head[..LENGTH_AT].copy_from_slice(links.map(u32::to_ne_bytes).as_flattened());
        head[LENGTH_AT..].copy_from_slice(&length.to_ne_bytes());
        for part in parts {
            row.split_off_mut(..part.len()).expect("the node has room").copy_from_slice(part);
        }
        node
    }

    fn grow(&mut self, units: usize) -> u32 {
        if self.chunks.last().is_none_or(|chunk| chunk.len() + units > CHUNK_UNITS) {
            self.chunks.push(Vec::with_capacity(if self.chunks.is_empty() { 0 } else { CHUNK_UNITS }));
            self.free.resize(NODE_UNITS_MAX + 1, Vec::new());
        }
        let last = self.chunks.len() - 1;
        let start = self.chunks[last].len();
        self.chunks[last].resize(start + units, Unit::default());
        self.bytes += units * size_of::<Unit>() + size_of::<u32>();
        u32::try_from(last * CHUNK_UNITS + start).expect("one thread's part of a window is under 64 GiB")
    }

    #[inline]
    pub fn remove(&mut self, node: u32) {
        let length = u16::from_ne_bytes(number(self.node(node), LENGTH_AT));
        if length == BOXED {
            let number = u32::from_ne_bytes(number(self.node(node), ROW_AT));
            self.bytes -= std::mem::take(&mut self.boxes[number as usize]).len();
            self.free_boxes.push(number);
        }
        self.free[units(length)].push(node);
    }

    /// Starts to load a node, which need not exist, with the start of its row.
    #[inline(always)]
    pub fn prefetch(&self, node: u32) {
        if let Some(chunk) = self.chunks.get(node as usize / CHUNK_UNITS) {
            prefetch(chunk, node as usize % CHUNK_UNITS);
            prefetch(chunk, node as usize % CHUNK_UNITS + 3);
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
