//! Reductions of the program's own.

use crate::Operator;

/// An operator made of an identity and a closure.
///
/// ```
/// let join = anabranch::Fold::new(String::new(), |all, part| all.push_str(&part));
/// # let mut text = String::from("a");
/// # anabranch::Operator::combine(&join, &mut text, "b".into());
/// # assert_eq!(text, "ab");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Fold<T, F> {
    identity: T,
    combine: F,
}

impl<T, F: Fn(&mut T, T)> Fold<T, F> {
    /// See [`Operator`] for the two arguments.
    pub fn new(identity: T, combine: F) -> Self {
        Self { identity, combine }
    }
}

impl<T, F> Operator<T> for Fold<T, F>
where
    T: Clone + Send + 'static,
    F: Fn(&mut T, T) + Clone + Send + 'static,
{
    fn identity(&self) -> T {
        self.identity.clone()
    }

    fn combine(&self, total: &mut T, part: T) {
        (self.combine)(total, part);
    }
}
