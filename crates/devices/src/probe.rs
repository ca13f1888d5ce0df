//! Choosing a compiler for a GPU. One that loads may still lack a part or not know the GPU, so it
//! has to compile a small kernel first.

use std::sync::{Arc, Mutex};

use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::{ArrayId, Builder, Id};
use anabranch_kernel::{ParameterType, Signature, Type};

use crate::{Result, lock};

/// The kernel `x[i] = i`.
pub(crate) fn source(language: Language) -> Source {
    let x = ParameterType::Array {
        element: Type::U64.into(),
        axes: 1,
        unit_stride: Some(0),
    };
    let signature = Signature {
        parameters: vec![x],
        grouped: false,
    };
    let mut builder = Builder::new("probe", signature);
    let i = builder.id(Id::Global, 0);
    builder.store(ArrayId(0), &[i], i);
    items::emit(&builder.finish().expect("it is valid"), language)
}

/// The compiler that has been chosen for each sort of GPU.
pub(crate) struct Choices<K, C>(Mutex<Vec<(K, Arc<C>)>>);

impl<K: PartialEq, C> Choices<K, C> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// A failure is not remembered: the process may yet load a compiler, as importing PyTorch does.
    pub fn get_or_choose(&self, key: K, choose: impl FnOnce() -> Result<C>) -> Result<Arc<C>> {
        let mut choices = lock(&self.0);
        if let Some((_, chosen)) = choices.iter().find(|(known, _)| *known == key) {
            return Ok(chosen.clone());
        }
        let chosen = Arc::new(choose()?);
        choices.push((key, chosen.clone()));
        Ok(chosen)
    }
}
