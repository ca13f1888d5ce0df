//! Parallel loops over blocks that are chosen for the user.

use anabranch_core::invalid;
use std::sync::Arc;

use crate::access::for_each_tuple;
use crate::{
    Access, Array, Axes, Commute, Data, Element, Flow, Handle, Operator, Read, Reduce, Result,
    Scratch, Split, Update, Whole, Write,
};

const MIN_BLOCKS: usize = 16;
const MAX_BLOCKS: usize = 512;

/// The accesses of a parallel loop: reads, updates, writes and commutes of slices and arrays, which
/// are cut along their first axis, and tuples of them. The read of a single value, a
/// [whole](Read::whole) read, a [`Reduce`] and a [`Scratch`] go to every block.
pub trait Blockwise: Access {
    /// Adds the rows and the number of elements of each thing that will be cut.
    #[doc(hidden)]
    fn sizes(&self, sizes: &mut Vec<(usize, usize)>);

    #[doc(hidden)]
    #[track_caller]
    fn blocks(self, flow: &mut Flow<'_>, rows: &[usize]) -> Result<Vec<Self>>;
}

impl<'env> Flow<'env> {
    /// Submits `body` once for each block of rows, without waiting.
    ///
    /// The blocks depend on the data's size alone, not on the number of threads.
    ///
    /// ```
    /// let (x, mut y) = (vec![1.0; 1000], vec![2.0; 1000]);
    /// anabranch::Runtime::new()?.flow(|f| {
    ///     let (x, y) = (f.array(&x), f.array(&mut y));
    ///     f.for_each((x.read(), y.update()), |(x, mut y)| y.scaled_add(3.0, &x))
    /// })?;
    /// assert_eq!(y, [5.0; 1000]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the first axes differ in length.
    #[track_caller]
    pub fn for_each<A: Blockwise>(
        &mut self,
        accesses: A,
        body: impl Fn(A::View<'_>) + Send + Sync + 'env,
    ) -> Result {
        self.for_each_at(accesses, move |_, views| body(views))
    }

    /// As [`Flow::for_each`], and `body` also receives the index of its block's first row.
    #[track_caller]
    pub fn for_each_at<A: Blockwise>(
        &mut self,
        accesses: A,
        body: impl Fn(usize, A::View<'_>) + Send + Sync + 'env,
    ) -> Result {
        let (blocks, body) = (self.loop_blocks(accesses)?, Arc::new(body));
        self.core.engine.begin_batch(blocks.len());
        for (first_row, block) in blocks {
            let body = body.clone();
            self.task(block, move |views| body(first_row, views));
        }
        self.core.engine.end_batch();
        Ok(())
    }

    /// Runs `map` on each block of rows, and returns the results combined in order. They are the
    /// same, bit for bit, for any number of threads.
    ///
    /// ```
    /// let x = vec![0.5; 1000];
    /// let total = anabranch::Runtime::new()?.flow(|f| {
    ///     let x = f.array(&x);
    ///     f.map_reduce(x.read(), anabranch::Add, |x| x.sum())
    /// })?;
    /// assert_eq!(total, 500.0);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the first axes differ in length, or a block fails or is skipped. In a distributed flow, if
    /// `T` is not a number.
    #[track_caller]
    pub fn map_reduce<A: Blockwise, T: Send + 'static, O: Operator<T>>(
        &mut self,
        accesses: A,
        operator: O,
        map: impl Fn(A::View<'_>) -> T + Send + Sync + 'env,
    ) -> Result<T> {
        let (blocks, map) = (self.loop_blocks(accesses)?, Arc::new(map));
        if self.ranks() > 1 {
            // Only a number can be sent, so the blocks take turns with the total.
            let total = self.own(operator.identity());
            for (_, block) in blocks {
                let (map, part) = (map.clone(), total.reduce(operator.clone()));
                self.task((block, part), move |(views, part)| *part = map(views));
            }
            return self.take(total);
        }
        let results = self.own_slice(blocks.iter().map(|_| None).collect::<Vec<_>>());
        let slots = self.tiles(results, 1)?;
        self.core.engine.begin_batch(blocks.len());
        for ((_, block), result) in blocks.into_iter().zip(slots) {
            let map = map.clone();
            self.task((block, result.write()), move |(views, result)| {
                result[0] = Some(map(views));
            });
        }
        self.core.engine.end_batch();
        let total = self.update(results, |results| {
            let mut total = operator.identity();
            let parts = results.iter_mut().filter_map(Option::take);
            parts.for_each(|part| operator.combine(&mut total, part));
            total
        });
        self.release(results)?;
        total
    }

    /// Each block, with its first row.
    #[track_caller]
    fn loop_blocks<A: Blockwise>(&mut self, accesses: A) -> Result<Vec<(usize, A)>> {
        let mut sizes = Vec::new();
        accesses.sizes(&mut sizes);
        let Some(&(rows, _)) = sizes.first() else {
            return invalid("a loop needs a slice or an array with an axis to run over".into());
        };
        if let Some((other, _)) = sizes.iter().find(|(other, _)| *other != rows) {
            return invalid(format!("a loop cannot pair {rows} rows with {other}"));
        }
        // The work of an element is unknown. The square root keeps both the cost of the tasks and
        // the share of any one of them small as the data grows.
        let elements = sizes
            .iter()
            .map(|&(_, elements)| elements)
            .fold(0, usize::max);
        let count = (elements.isqrt() / 16)
            .clamp(MIN_BLOCKS, MAX_BLOCKS)
            .min(rows);
        let lengths = anabranch_core::parts::even_sizes(rows, count);
        let starts = (lengths.iter()).scan(0, |next, length| {
            Some(std::mem::replace(next, *next + length))
        });
        Ok(starts.zip(accesses.blocks(self, &lengths)?).collect())
    }
}

macro_rules! cut {
    (@one [$($generics:tt)*] $handle:ty, $mode:ident) => {
        impl<$($generics)*> Blockwise for $mode<$handle> {
            fn sizes(&self, sizes: &mut Vec<(usize, usize)>) {
                sizes.extend(self.0.bounds().first().map(|rows| (rows.len(), self.0.len())));
            }

            fn blocks(self, flow: &mut Flow<'_>, rows: &[usize]) -> Result<Vec<Self>> {
                Ok(flow.split_sizes(self.0, 0, rows)?.into_iter().map($mode).collect())
            }
        }
    };
    ($generics:tt $handle:ty: $($mode:ident),*) => { $(cut!(@one $generics $handle, $mode);)* };
}

cut!([T: 'static] Data<[T]>: Read, Update, Write, Commute);
cut!([E: Element, D: Axes] Array<E, D>: Read, Update, Write, Commute);

macro_rules! repeated {
    ($([$($generics:tt)*] $access:ty),*) => {$(
        impl<$($generics)*> Blockwise for $access {
            fn sizes(&self, _: &mut Vec<(usize, usize)>) {}

            fn blocks(self, _: &mut Flow<'_>, rows: &[usize]) -> Result<Vec<Self>> {
                Ok(vec![self; rows.len()])
            }
        }
    )*};
}

repeated!(
    [T: 'static] Read<Data<T>>,
    [H: Handle] Whole<H>,
    [E: Element, D: Axes] Scratch<E, D>,
    [T: Send + 'static, O: Operator<T>] Reduce<Data<T>, O>,
    [E: Element, D: Axes, O: Operator<E>] Reduce<Array<E, D>, O>
);

macro_rules! tuple {
    ($($item:ident)*) => {
        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        impl<$($item: Blockwise),*> Blockwise for ($($item,)*) {
            fn sizes(&self, sizes: &mut Vec<(usize, usize)>) {
                let ($($item,)*) = self;
                $($item.sizes(sizes);)*
            }

            fn blocks(self, flow: &mut Flow<'_>, rows: &[usize]) -> Result<Vec<Self>> {
                let ($($item,)*) = self;
                $(let mut $item = $item.blocks(flow, rows)?.into_iter();)*
                Ok(std::iter::from_fn(|| Some(($($item.next()?,)*))).collect())
            }
        }
    };
}

for_each_tuple!(tuple);
