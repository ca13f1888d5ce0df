//! Any array as bytes in a row, which is all that can be sent.

use super::{Array, Datatype, Output, Span, View};
use crate::Result;

pub(crate) enum Dense<'a> {
    /// The elements lie in a row already.
    Direct(Span<'a>),
    /// They are copied to or from the array.
    Staged(Box<(View<'a>, Array)>),
    /// They are a result that the caller will own.
    New(Array),
}

impl<'a> Dense<'a> {
    /// Copies nothing yet.
    #[inline]
    pub fn new(view: &View<'a>) -> Result<Self> {
        (view.span()).map_or_else(|| Self::staged(view), |span| Ok(Self::Direct(span)))
    }

    #[inline(never)]
    fn staged(view: &View<'a>) -> Result<Self> {
        let staging = Array::uninitialised(view.element(), view.shape())?;
        Ok(Self::Staged(Box::new((view.clone(), staging))))
    }

    pub fn packed(view: &View<'a>) -> Result<Self> {
        Self::new(view).inspect(Self::pack)
    }

    /// Room for a result that `output` admits.
    #[inline]
    pub fn receiving(output: &Output<'a>, element: Datatype, shape: &[usize]) -> Result<Self> {
        match output {
            Output::Into(view) => Self::new(&view.0),
            _ => Array::uninitialised(element, shape).map(Self::New),
        }
    }

    #[inline]
    pub fn span(&self) -> Span<'_> {
        match self {
            Self::Direct(span) => *span,
            Self::Staged(staged) => staged.1.span(),
            Self::New(array) => array.span(),
        }
    }

    /// Makes the span hold what the view does.
    #[inline]
    pub fn pack(&self) {
        if let Self::Staged(staged) = self {
            staged.1.view().copy_from(&staged.0);
        }
    }

    /// Makes the view hold what the span does.
    #[inline]
    pub fn unpack(&self) {
        if let Self::Staged(staged) = self {
            staged.0.copy_from(&staged.1.view());
        }
    }

    /// The whole span has been written.
    #[inline]
    pub fn finish(self) -> Option<Array> {
        self.unpack();
        match self {
            Self::New(array) => Some(array),
            Self::Direct(_) | Self::Staged(_) => None,
        }
    }
}
