//! What a task's cost depends on, besides its code and its device.

use std::fmt;

use anabranch_base::ElementType;
use smallvec::SmallVec;

/// The types and shapes of a task's data, and its amount of work.
#[derive(Default)]
pub struct Footprint {
    items: SmallVec<[Item; 4]>,
    /// The lengths of all items, one after another.
    lengths: SmallVec<[usize; 12]>,
    bytes: f64,
    work: Option<f64>,
    /// One for each of the codelet's, which has their names.
    pub features: Vec<f64>,
}

struct Item {
    label: &'static str,
    axes: usize,
    is_array: bool,
}

impl Footprint {
    /// Adds the next access, which is to an array.
    pub fn add_array(&mut self, element: ElementType, shape: &[usize]) {
        self.add(element.name(), shape, true);
        self.bytes += (shape.iter()).fold(element.size() as f64, |bytes, &n| bytes * n as f64);
    }

    /// Adds the next access, which is to any other value.
    pub fn add_value(&mut self, type_name: &'static str, bytes: usize) {
        self.add(type_name, &[bytes], false);
        self.bytes += bytes as f64;
    }

    /// For a launch, whose work is its items. `sizes` are padded with 1s and 0s.
    pub(crate) fn add_items(&mut self, sizes: [u64; 6]) {
        let named = if sizes[3] == 0 { 3 } else { 6 };
        self.add("items", &sizes.map(|n| n as usize)[..named], false);
        self.work = Some(sizes[..named].iter().map(|&n| n as f64).product());
    }

    /// Anything but a positive number is ignored.
    pub fn set_work(&mut self, work: f64) {
        self.work = Some(work).filter(|work| work.is_finite() && *work > 0.0);
    }

    /// The features, and then any work.
    pub(crate) fn values(&self) -> Vec<f64> {
        self.features.iter().copied().chain(self.work).collect()
    }

    /// Its text, followed by the features as in `stride=2`.
    pub(super) fn with_features(&self, names: &[String]) -> String {
        let named = names.iter().zip(&self.features);
        named.fold(self.to_string(), |text, (name, x)| {
            format!("{text} {name}={x}")
        })
    }

    fn add(&mut self, label: &'static str, shape: &[usize], is_array: bool) {
        self.items.push(Item {
            label,
            axes: shape.len(),
            is_array,
        });
        self.lengths.extend_from_slice(shape);
    }

    /// The size of all its data.
    pub(crate) fn bytes(&self) -> f64 {
        self.bytes
    }

    /// What the regression goes by.
    pub(super) fn size(&self) -> f64 {
        self.work.unwrap_or(self.bytes)
    }

    /// Adds words that are equal only for equal footprints.
    pub(super) fn add_to_key(&self, key: &mut SmallVec<[u64; 32]>) {
        key.push(self.items.len() as u64);
        for item in &self.items {
            key.push(item.label.as_ptr().addr() as u64);
            key.push((item.label.len() << 8 | item.axes) as u64);
        }
        (self.lengths.iter()).for_each(|&length| key.push(length as u64));
        (self.features.iter().chain(&self.work)).for_each(|number| key.push(number.to_bits()));
    }

    /// The element types of the arrays, such as `<f32,u8>`, or nothing.
    pub(super) fn types(&self) -> String {
        let arrays = self.items.iter().filter(|item| item.is_array);
        let mut types: Vec<_> = arrays.map(|item| short_type_name(item.label)).collect();
        types.dedup();
        match types.is_empty() {
            true => String::new(),
            false => format!("<{}>", types.join(",")),
        }
    }
}

/// Such as `f32[960,960] f32[960] work=1843200`. A value that is no array has its bytes.
impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lengths = self.lengths.iter().map(usize::to_string);
        let item = |item: &Item| {
            let shape: Vec<_> = lengths.by_ref().take(item.axes).collect();
            format!("{}[{}]", short_type_name(item.label), shape.join(","))
        };
        let work = self.work.map(|work| format!("work={work}"));
        let words: Vec<_> = self.items.iter().map(item).chain(work).collect();
        f.write_str(&words.join(" "))
    }
}

/// A type's name without its modules.
pub fn short_type_name(type_name: &str) -> String {
    let pieces =
        type_name.split_inclusive(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    pieces
        .filter_map(|piece| piece.rsplit("::").next())
        .collect()
}
