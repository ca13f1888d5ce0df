//! A task's closure, stored in the task itself so that submitting allocates nothing.
//!
//! Ownership: `closure` holds a value of the type that `consume` was made for exactly while
//! `consume` is `Some`. The type, and with it any lifetime, is erased, so whoever stores a closure
//! promises that it is consumed while its borrows last.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::Payload;
use crate::error::Fault;

type Inline = [MaybeUninit<usize>; 9];
type Consume<P> =
    unsafe fn(*mut Inline, Option<&mut <P as Payload>::Argument<'_>>) -> Result<(), Fault>;

#[repr(C)]
pub(crate) struct Body<P: Payload> {
    consume: Option<Consume<P>>,
    closure: Inline,
}

impl<P: Payload> Body<P> {
    pub(crate) fn empty() -> Self {
        Self {
            consume: None,
            closure: [MaybeUninit::uninit(); 9],
        }
    }

    /// # Safety
    /// What `closure` borrows must stay valid until [`Body::consume`] has returned.
    #[inline(always)]
    pub(crate) unsafe fn store<F>(&mut self, closure: F)
    where
        F: FnOnce(&mut P::Argument<'_>) -> Result<(), Fault> + Send,
    {
        if size_of::<F>() <= size_of::<Inline>() && align_of::<F>() <= align_of::<Inline>() {
            // SAFETY: it fits, and the caller answers for its borrows.
            unsafe { self.store_inline(closure) }
        } else {
            // SAFETY: a box is one word, and the caller answers for its borrows.
            unsafe { self.store_inline(Box::new(closure)) }
        }
    }

    /// # Safety
    /// As for `store`, and `F` must fit `Inline` in size and alignment.
    #[inline(always)]
    unsafe fn store_inline<F>(&mut self, closure: F)
    where
        F: FnOnce(&mut P::Argument<'_>) -> Result<(), Fault> + Send,
    {
        // SAFETY: the caller has checked size and alignment.
        unsafe { (&raw mut self.closure).cast::<F>().write(closure) };
        self.consume = Some(|closure, argument| {
            // SAFETY: `Body::consume` calls this once, on the `F` written above.
            let closure = unsafe { closure.cast::<F>().read() };
            argument.map_or(Ok(()), closure)
        });
    }

    /// Calls the closure, or without `argument` only drops it.
    #[inline]
    pub(crate) fn consume(&mut self, argument: Option<&mut P::Argument<'_>>) -> Result<(), Fault> {
        match self.consume.take() {
            // SAFETY: `consume` matches the stored closure, and `take` makes this its only call.
            Some(consume) => unsafe { consume(&raw mut self.closure, argument) },
            None => Ok(()),
        }
    }
}
