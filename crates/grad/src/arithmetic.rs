//! Element-wise operations and the matrix product.

use std::panic::Location;

use anabranch::{Error, Result};
use ndarray::{Array2, ArrayD, ArrayRefD, ArrayView2, Axis, Zip};

use crate::shapes::sums_along;
use crate::{Real, Variable, expect_room, mistake, require_room};

impl<'t, E: Real> Variable<'t, E> {
    /// Applies `function` to each element. `derivative` gets an element and its result.
    #[must_use]
    #[track_caller]
    pub fn map(&self, function: impl Fn(E) -> E, derivative: impl Fn(E, E) -> E + 'static) -> Self {
        expect_room::<E>(self.value.len());
        let (x, y) = (self.value.clone(), self.value.mapv(function).into_shared());
        let result = y.clone();
        let pullback = move |_, gradient: &ArrayRefD<E>| {
            Ok(Zip::from(gradient)
                .and(&x)
                .and(&y)
                .map_collect(|&g, &x, &y| g * derivative(x, y)))
        };
        self.tape.derive(&[self], result, Box::new(pullback))
    }

    /// Each element times `factor`.
    #[must_use]
    #[track_caller]
    pub fn scale(&self, factor: E) -> Self {
        self.map(|x| x * factor, move |_, _| factor)
    }

    /// The square of each element.
    #[must_use]
    #[track_caller]
    pub fn square(&self) -> Self {
        self.map(|x| x * x, |x, _| x + x)
    }

    /// The exponential of each element.
    #[must_use]
    #[track_caller]
    pub fn exp(&self) -> Self {
        self.map(E::exp, |_, y| y)
    }

    /// The natural logarithm of each element.
    #[must_use]
    #[track_caller]
    pub fn ln(&self) -> Self {
        self.map(E::ln, |x, _| x.recip())
    }

    /// The hyperbolic tangent of each element.
    #[must_use]
    #[track_caller]
    pub fn tanh(&self) -> Self {
        self.map(E::tanh, |_, y| E::one() - y * y)
    }

    /// Each element, or 0 for a negative one. The derivative at 0 is 0.
    #[must_use]
    #[track_caller]
    pub fn relu(&self) -> Self {
        let (zero, one) = (E::zero(), E::one());
        let derivative = move |x, _| if x > zero { one } else { zero };
        self.map(|x| if x < zero { zero } else { x }, derivative)
    }

    /// The sums of the elements. As in the next three, the shapes broadcast as NumPy's do, or it fails.
    #[track_caller]
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.zip(other, |a, b| a + b, |_, _| [E::one(); 2])
    }

    /// The differences of the elements.
    #[track_caller]
    pub fn sub(&self, other: &Self) -> Result<Self> {
        self.zip(other, |a, b| a - b, |_, _| [E::one(), -E::one()])
    }

    /// The products of the elements.
    #[track_caller]
    pub fn mul(&self, other: &Self) -> Result<Self> {
        self.zip(other, |a, b| a * b, |a, b| [b, a])
    }

    /// The quotients of the elements.
    #[track_caller]
    pub fn div(&self, other: &Self) -> Result<Self> {
        self.zip(other, |a, b| a / b, |a, b| [b.recip(), -(a / b) / b])
    }

    #[track_caller]
    fn zip(
        &self,
        other: &Self,
        function: impl Fn(E, E) -> E,
        derivatives: impl Fn(E, E) -> [E; 2] + 'static,
    ) -> Result<Self> {
        let operands = [self.value.clone(), other.value.clone()];
        let shape = common_shape(self.shape(), other.shape());
        let [Some(a), Some(b)] = operands.each_ref().map(|x| x.broadcast(&shape[..])) else {
            let (a, b) = (self.shape(), other.shape());
            return Err(mistake(format!(
                "the shapes {a:?} and {b:?} do not broadcast"
            )));
        };
        require_room::<E>(a.len())?;
        let result = Zip::from(a).and(b).map_collect(|&a, &b| function(a, b));
        self.tape
            .record(&[self, other], result, move |input, gradient| {
                let [a, b] = &operands;
                require_room::<E>(gradient.len())?;
                let terms = Zip::from(gradient).and_broadcast(a).and_broadcast(b);
                let terms = terms.map_collect(|&g, &a, &b| g * derivatives(a, b)[input]);
                summed_to(terms, operands[input].shape())
            })
    }

    /// The product of two matrices.
    ///
    /// # Errors
    /// Unless both have two axes, and the inner lengths are equal.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let (runtime, caller) = (self.tape.runtime.clone(), Location::caller());
        self.matmul_by(other, move |a, b| {
            let product = anabranch_linalg::matmul(&runtime, a, b);
            product.map_err(|error| Error::from(error).blaming(caller))
        })
    }

    /// For the Python package, whose runtime can change during the life of a tape.
    #[doc(hidden)]
    #[track_caller]
    pub fn matmul_by(
        &self,
        other: &Self,
        multiply: impl Fn(ArrayView2<E>, ArrayView2<E>) -> Result<Array2<E>> + 'static,
    ) -> Result<Self> {
        let (left, right) = (self.shape(), other.shape());
        if !matches!((left, right), ([_, inner], [rows, _]) if inner == rows) {
            return Err(mistake(format!(
                "cannot multiply {left:?} by {right:?} as matrices"
            )));
        }
        let (a, b) = (self.value.clone(), other.value.clone());
        let result = multiply(matrix(&a), matrix(&b))?;
        let pullback = move |input, gradient: &ArrayRefD<E>| {
            let product = match input {
                0 => multiply(matrix(gradient), matrix(&b).t()),
                _ => multiply(matrix(&a).t(), matrix(gradient)),
            };
            product.map(Array2::into_dyn)
        };
        self.tape.record(&[self, other], result, pullback)
    }
}

fn matrix<E>(array: &ArrayRefD<E>) -> ArrayView2<'_, E> {
    (array.view().into_dimensionality()).expect("the shapes have been checked")
}

/// The shape to which both broadcast, if they do.
fn common_shape(a: &[usize], b: &[usize]) -> Vec<usize> {
    let (mut shape, shorter) = if a.len() < b.len() {
        (b.to_vec(), a)
    } else {
        (a.to_vec(), b)
    };
    for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *len == 1 {
            *len = other;
        }
    }
    shape
}

/// Sums over the axes along which an array of `shape` was broadcast.
fn summed_to<E: Real>(mut terms: ArrayD<E>, shape: &[usize]) -> Result<ArrayD<E>> {
    while terms.ndim() > shape.len() {
        terms = sums_along(&terms, Axis(0))?;
    }
    for (axis, &len) in shape.iter().enumerate() {
        if terms.shape()[axis] != len {
            terms = sums_along(&terms, Axis(axis))?.insert_axis(Axis(axis));
        }
    }
    Ok(terms)
}
