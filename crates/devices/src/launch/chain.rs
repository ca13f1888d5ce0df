//! A list that only grows, so that reading it takes no lock and writes nothing.

use std::sync::OnceLock;

/// A short list that many threads search and add to.
pub struct Chain<T>(OnceLock<Box<Node<T>>>);

struct Node<T> {
    item: T,
    next: Chain<T>,
}

impl<T> Chain<T> {
    /// An empty list.
    #[allow(clippy::new_without_default, reason = "it is made in constants")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The item that `is_wanted`. If there is none, exactly one caller adds it with `make`.
    #[inline]
    pub fn find_or_add(&self, is_wanted: impl Fn(&T) -> bool, make: impl Fn() -> T) -> &T {
        let mut rest = self;
        loop {
            let Node { item, next } = &**rest.0.get_or_init(|| {
                let (item, next) = (make(), Self::new());
                Box::new(Node { item, next })
            });
            if is_wanted(item) {
                return item;
            }
            rest = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::Chain;

    #[test]
    fn each_item_is_made_once() {
        let (chain, made) = (Chain::new(), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let (chain, made) = (&chain, &made);
                scope.spawn(move || {
                    for key in (0..100).map(|step| (step + 25 * thread) % 100) {
                        let make = || (key, made.fetch_add(1, Relaxed));
                        assert_eq!(chain.find_or_add(|item| item.0 == key, make).0, key);
                    }
                });
            }
        });
        assert_eq!(made.into_inner(), 100);
    }
}
