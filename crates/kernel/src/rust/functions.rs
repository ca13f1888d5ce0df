//! The built-in functions.

use super::__private::{Callable, Callee, Sample, if_same};
use super::{Integer, Ordered, Scalar};

macro_rules! builtins {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)? = $($function:expr),+;)*) => {$(
        #[doc(hidden)]
        #[allow(non_camel_case_types, reason = "one import must bring the function and this")]
        #[derive(Debug)]
        pub enum $name {}

        impl Sample<0> for $name {
            type Type = i32;
        }

        #[diagnostic::do_not_recommend]
        impl<F: 'static + Fn($($parameter),*) $(-> $result)?> Callable<F> for $name {
            fn callee(function: F) -> Callee {
                let name = stringify!($name);
                if_same(&function, &[$(&$function),+], name, Callee::Builtin(name))
            }
        }
    )*};
}

builtins! {
    global_id(usize) -> usize = global_id;
    local_id(usize) -> usize = local_id;
    group_id(usize) -> usize = group_id;
    global_size(usize) -> usize = global_size;
    local_size(usize) -> usize = local_size;
    num_groups(usize) -> usize = num_groups;
    work_dim() -> usize = work_dim;
    lane_id() -> usize = lane_id;
    shared() -> &'static mut i32 = shared::<i32>;
    barrier() = barrier;
    fence() = fence;
    shuffle(i32, usize) -> i32 = shuffle::<i32>;
    ballot(bool) -> u32 = ballot;
    min(i32, i32) -> i32 = min::<i32>, std::cmp::min::<i32>;
    max(i32, i32) -> i32 = max::<i32>, std::cmp::max::<i32>;
    atomic_add(&mut i32, i32) -> i32 = atomic_add::<i32>;
    atomic_min(&mut i32, i32) -> i32 = atomic_min::<i32>;
    atomic_max(&mut i32, i32) -> i32 = atomic_max::<i32>;
    atomic_and(&mut i32, i32) -> i32 = atomic_and::<i32>;
    atomic_or(&mut i32, i32) -> i32 = atomic_or::<i32>;
    atomic_xor(&mut i32, i32) -> i32 = atomic_xor::<i32>;
    atomic_exchange(&mut i32, i32) -> i32 = atomic_exchange::<i32>;
    atomic_compare_exchange(&mut i32, i32, i32) -> i32 = atomic_compare_exchange::<i32>;
}

#[track_caller]
fn only_in_kernels(name: &str) -> ! {
    panic!("`{name}` has a meaning only inside a kernel: launch a kernel that calls this function")
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        ///
        /// `dimension` is a constant from 0 to 2.
        ///
        /// # Panics
        ///
        /// Outside a kernel.
        #[track_caller]
        pub fn $name(dimension: usize) -> usize {
            only_in_kernels(&format!("{}({dimension})", stringify!($name)))
        }
    )*};
}

ids! {
    /// This item's position in the launch: `group_id * local_size + local_id`.
    global_id,
    /// This item's position in its group.
    local_id,
    /// The position of this item's group in the launch.
    group_id,
    /// The number of items of the launch, which is 1 along a dimension that it did not name.
    global_size,
    /// The number of items of a group.
    local_size,
    /// The number of groups.
    num_groups,
}

/// How many dimensions the launch named.
///
/// # Panics
///
/// Outside a kernel.
#[track_caller]
pub fn work_dim() -> usize {
    only_in_kernels("work_dim")
}

/// This item's lane, from 0 to 31: its number in its group, with dimension 0 fastest, modulo 32.
///
/// # Panics
///
/// Outside a kernel.
#[track_caller]
pub fn lane_id() -> usize {
    only_in_kernels("lane_id")
}

/// An array that the items of a group share, such as `shared::<[[f32; 16]; 16]>()`. Its contents
/// are unspecified until they are written.
///
/// # Panics
///
/// Outside a kernel.
#[track_caller]
pub fn shared<A: 'static>() -> &'static mut A {
    only_in_kernels("shared")
}

/// Waits for the whole group, whose items then see what the others wrote before it. An item may stay
/// away only if it has nothing left to do, as after a `return`. Anything else is a compile error.
///
/// # Panics
///
/// Outside a kernel.
#[track_caller]
pub fn barrier() {
    only_in_kernels("barrier")
}

/// Keeps this item's earlier accesses before its later ones, as other items see them.
pub fn fence() {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

/// The `value` of the item whose [`lane_id()`] is `lane % 32`, in this item's run of 32. It is reached
/// as a [`barrier()`] is, and an item that has returned gives 0. The group's size must be a multiple
/// of 32.
///
/// # Panics
///
/// Outside a kernel.
#[track_caller]
pub fn shuffle<T: Scalar>(value: T, lane: usize) -> T {
    let _ = (value, lane);
    only_in_kernels("shuffle")
}

/// A bit for each lane of this item's run of 32 that comes here with a true `condition`. It is
/// reached as a [`barrier()`] is.
///
/// # Panics
///
/// Outside a kernel.
#[track_caller]
pub fn ballot(condition: bool) -> u32 {
    let _ = condition;
    only_in_kernels("ballot")
}

/// The smaller of two numbers. A NaN loses, and of equals the first wins.
pub fn min<T: Ordered>(a: T, b: T) -> T {
    if b < a || is_nan(a) { b } else { a }
}

/// The larger of two numbers. A NaN loses, and of equals the first wins.
pub fn max<T: Ordered>(a: T, b: T) -> T {
    if b > a || is_nan(a) { b } else { a }
}

fn is_nan<T: Ordered>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// Adds to an element indivisibly, and gives its old value.
///
/// Like all atomics it takes a 32- or 64-bit element of an argument or of a shared array, as in
/// `atomic_add(&mut counts[k], 1)`, and orders no other access.
pub fn atomic_add<T: Ordered>(element: &mut T, value: T) -> T {
    atomic_exchange(element, *element + value)
}

/// Lowers an element to `value` indivisibly, and gives its old value.
pub fn atomic_min<T: Ordered>(element: &mut T, value: T) -> T {
    atomic_exchange(element, min(*element, value))
}

/// Raises an element to `value` indivisibly, and gives its old value.
pub fn atomic_max<T: Ordered>(element: &mut T, value: T) -> T {
    atomic_exchange(element, max(*element, value))
}

/// Clears the bits of an element that `value` lacks indivisibly, and gives its old value.
pub fn atomic_and<T: Integer>(element: &mut T, value: T) -> T {
    atomic_exchange(element, *element & value)
}

/// Sets the bits of an element that `value` has indivisibly, and gives its old value.
pub fn atomic_or<T: Integer>(element: &mut T, value: T) -> T {
    atomic_exchange(element, *element | value)
}

/// Flips the bits of an element that `value` has indivisibly, and gives its old value.
pub fn atomic_xor<T: Integer>(element: &mut T, value: T) -> T {
    atomic_exchange(element, *element ^ value)
}

/// Replaces an element indivisibly, and gives its old value.
pub fn atomic_exchange<T: Ordered>(element: &mut T, value: T) -> T {
    std::mem::replace(element, value)
}

/// Replaces an element indivisibly if it has the bits of `expected`, and gives its old value.
pub fn atomic_compare_exchange<T: Ordered>(element: &mut T, expected: T, value: T) -> T {
    match element.bits() == expected.bits() {
        true => atomic_exchange(element, value),
        false => *element,
    }
}
