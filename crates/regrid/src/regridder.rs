//! Regridding arrays.

use std::panic::Location;

use anabranch::Runtime;
use ndarray::{Array3, ArrayView2, ArrayView3};

use crate::error::{Result, invalid};
use crate::weights::{Cache, Method, Recipe, Value, Wanted, Weights};
use crate::{Grid, memory};

/// The weights from one grid to another.
pub struct Regridder {
    weights: Weights,
    shapes: [(usize, usize); 2],
}

/// Settings for a [`Regridder`].
#[derive(Clone, Debug)]
#[must_use = "settings take effect in `build`"]
pub struct RegridderBuilder<'g> {
    source: &'g Grid,
    target: &'g Grid,
    method: Method,
    mask: Option<ArrayView2<'g, bool>>,
    renormalise: bool,
    cache: bool,
}

impl<'g> RegridderBuilder<'g> {
    /// The default is bilinear.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// The source cells to use. The others count as missing, and [`Method::Nearest`] looks past them.
    pub fn mask(self, is_used: ArrayView2<'g, bool>) -> Self {
        let mask = Some(is_used);
        Self { mask, ..self }
    }

    /// Whether a cell that lacks some of its source takes its value from the rest. By default it is
    /// missing.
    pub fn renormalise(self, renormalise: bool) -> Self {
        Self {
            renormalise,
            ..self
        }
    }

    /// Whether weights are kept in the runtime's cache folder, as they are by default.
    pub fn cache(self, cache: bool) -> Self {
        Self { cache, ..self }
    }

    /// Finds the weights.
    ///
    /// # Errors
    /// If the grids do not overlap, the mask has another shape than the source, the method needs
    /// the edges of cells that have none, or the weights do not fit in memory.
    #[track_caller]
    pub fn build(self, runtime: &Runtime) -> Result<Regridder> {
        let shapes = [self.source.shape(), self.target.shape()];
        (self.mask).map_or(Ok(()), |mask| {
            require_shape("the mask", mask.dim(), shapes[0])
        })?;
        let mask = self
            .mask
            .map(|mask| memory::collect(mask.iter().copied(), "the mask"));
        let (mask, caller) = (mask.transpose()?, Location::caller());
        let recipe = Recipe {
            source: self.source,
            target: self.target,
            method: self.method,
            mask: mask.as_deref(),
            renormalise: self.renormalise,
        };
        let cache = Cache::of(runtime, true).filter(|_| self.cache);
        let weights = Weights::new(runtime, recipe, 0..shapes[1].0, cache.as_ref())
            .map_err(|error| error.blaming(caller))?;
        if weights.cells_without() == self.target.cells() {
            return Err(recipe.no_overlap("the source", "the target"));
        }
        Ok(Regridder { weights, shapes })
    }
}

impl Regridder {
    /// Starts to choose settings.
    pub fn builder<'g>(source: &'g Grid, target: &'g Grid) -> RegridderBuilder<'g> {
        RegridderBuilder {
            source,
            target,
            method: Method::default(),
            mask: None,
            renormalise: false,
            cache: true,
        }
    }

    /// How many of the target's cells are always missing: outside the source, or masked.
    pub fn outside_cells(&self) -> usize {
        self.weights.cells_without()
    }

    /// Regrids a stack of fields. Several at once are much faster than one by one.
    ///
    /// # Errors
    /// If the last two axes are not the source's rows and columns, or the result does not fit in memory.
    #[track_caller]
    pub fn apply<T: Value>(
        &self,
        runtime: &Runtime,
        fields: ArrayView3<'_, T>,
    ) -> Result<Array3<T>> {
        self.find(runtime, fields, Wanted::Values)
    }

    /// The share of each cell's weight, from 0 to 1, that comes from values that are there. It is 0
    /// in the [cells that are always missing](Self::outside_cells).
    ///
    /// # Errors
    /// As for [`apply`](Self::apply).
    #[track_caller]
    pub fn coverage<T: Value>(
        &self,
        runtime: &Runtime,
        fields: ArrayView3<'_, T>,
    ) -> Result<Array3<T>> {
        self.find(runtime, fields, Wanted::Coverage)
    }

    #[track_caller]
    fn find<T: Value>(
        &self,
        runtime: &Runtime,
        fields: ArrayView3<'_, T>,
        wanted: Wanted,
    ) -> Result<Array3<T>> {
        let ((count, rows, columns), [source, target]) = (fields.dim(), self.shapes);
        require_shape("a field", (rows, columns), source)?;
        let caller = Location::caller();
        let found =
            (self.weights.apply(runtime, fields, wanted)).map_err(|error| error.blaming(caller))?;
        Ok((found.into_shape_with_order((count, target.0, target.1)))
            .expect("every cell has a value"))
    }
}

impl std::fmt::Debug for Regridder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Regridder({:?} to {:?})", self.shapes[0], self.shapes[1])
    }
}

fn require_shape(what: &str, shape: (usize, usize), source: (usize, usize)) -> Result {
    match shape == source {
        true => Ok(()),
        false => Err(invalid(format!(
            "{what} has the shape {shape:?}, and the source grid {source:?}"
        ))),
    }
}
