//! Programs that must not compile. Each has a twin that does and differs only in the mistake, which
//! shows that it fails for that reason.

macro_rules! twins {
    ($($name:ident: $before:literal, good $good:literal, bad $bad:literal, $after:literal;)*) => {$(
        #[doc = twins!(@program "no_run", $before, $good, $after)]
        #[doc = twins!(@program "compile_fail", $before, $bad, $after)]
        mod $name {}
    )*};
    (@program $kind:literal, $before:expr, $middle:literal, $after:literal) => {
        concat!(
            "```", $kind, "\nlet rt = anabranch::Runtime::new().unwrap();\n",
            $before, $middle, $after, "\n```"
        )
    };
}

twins! {
    a_task_borrows_a_local_of_the_body:
        "let outer = 1; rt.flow(|f| { let inner = 1; let x = ", good "&outer", bad "&inner",
        "; f.task((), move |()| drop(*x)); Ok(()) });";
    data_is_a_local_of_the_body:
        "let outer = 1; rt.flow(|f| { let inner = 1; f.borrow(", good "&outer", bad "&inner",
        "); Ok(()) });";
    an_array_is_a_local_of_the_body:
        "let outer = vec![1.0]; rt.flow(|f| { let inner = vec![1.0]; f.array(",
        good "&outer", bad "&inner", "); Ok(()) });";
    a_callback_borrows_a_local_of_the_body:
        "let outer = 1; rt.flow(|f| { let inner = 1; let x = ", good "&outer", bad "&inner",
        "; f.with().on_done(move |_| drop(*x)).task((), |()| ()); Ok(()) });";
    lent_data_is_used_directly:
        "let (mut x, mut y) = (1, 1); rt.flow(|f| { f.borrow_mut(&mut x); ", good "y", bad "x",
        " += 1; Ok(()) });";
    a_view_escapes_its_task:
        "let (x, mut kept) = (1, &0); let out = &mut kept;
        rt.flow(|f| { let x = f.borrow(&x); f.task(x.read(), move |x| *out = ",
        good "&2", bad "x", "); Ok(()) });";
    an_array_view_escapes_its_task:
        "let (x, mut kept) = (vec![1.0], None); let out = &mut kept;
        rt.flow(|f| { let x = f.array(&x); f.task(x.read(), move |x| *out = Some(",
        good "x.to_owned()", bad "x", ")); Ok(()) });";
    a_view_escapes_a_host_read:
        "rt.flow(|f| { let x = f.own(1); f.read(x, |x| ", good "*x", bad "x", ").map(drop) });";
    a_task_submits:
        "rt.flow(|f| { f.task((), |()| { ", good "", bad "f.task((), |()| ());", " }); Ok(()) });";
    a_host_read_submits:
        "rt.flow(|f| { let x = f.own(1); f.read(x, |_| { ",
        good "", bad "f.task(x.update(), |_| ());", " }) });";
    the_flow_is_forgotten:
        "rt.flow(|f| { std::mem::forget(", good "f", bad "*f", "); Ok(()) });";
    the_flow_escapes:
        "rt.flow(|f| Ok(", good "()", bad "f", "));";
    the_flow_is_swapped_with_a_shorter_one:
        "rt.flow(|outer| { let local = 1; rt.flow(|inner| { inner.borrow(&local); ",
        good "", bad "std::mem::swap(outer, inner);", " Ok(()) }) });";
    shared_data_is_written:
        "let x = 1; rt.flow(|f| { let x = f.borrow(&x); f.task(x.", good "read", bad "update",
        "(), |_| ()); Ok(()) });";
    shared_data_is_written_on_the_host:
        "let x = 1; rt.flow(|f| { let x = f.borrow(&x); f.", good "read", bad "update",
        "(x, |_| ()) });";
    a_halo_is_written:
        "let mut x = vec![1.0]; rt.flow(|f| { let x = f.array(&mut x); let halo = f.halo(x, 1)?;
        f.task(halo.", good "read", bad "write", "(), |_| ()); Ok(()) });";
    a_reader_writes:
        "rt.flow(|f| { let x = f.own(1); f.task(x.", good "update", bad "read",
        "(), |x| *x = 2); Ok(()) });";
    readers_share_a_cell:
        "rt.flow(|f| { let x = f.own(std::cell::Cell::new(1)); f.task(x.",
        good "update", bad "read", "(), |x| x.set(2)); Ok(()) });";
    data_cannot_change_thread:
        "let mut x = std::", good "sync::Arc", bad "rc::Rc",
        "::new(1); rt.flow(|f| { f.borrow_mut(&mut x); Ok(()) });";
    a_body_cannot_change_thread:
        "let x = std::", good "sync::Arc", bad "rc::Rc",
        "::new(1); rt.flow(|f| { f.task((), move |()| drop(x)); Ok(()) });";
    a_handle_shortens_its_lifetime:
        "fn shorten<'a>(x: anabranch::Data<&'static u8>) -> anabranch::Data<&", good "'static",
        bad "'a", " u8> { x }";
    a_codelet_gets_too_few_handles:
        "use anabranch::{Codelet, Data, Read, Update};
        let add = Codelet::<(Read<Data<u8>>, Update<Data<u8>>)>::new(\"add\");
        rt.flow(|f| { let (x, y) = (f.own(1_u8), f.own(1_u8)); f.call(&add, (x.read(), ",
        good "y.update()", bad "", "), ()); Ok(()) });";
}

macro_rules! kernel_twins {
    ($($name:ident: $before:literal, good $good:literal, bad $bad:literal, $after:literal;)*) => {$(
        #[doc = twins!(@program "no_run", kernel_twins!(@with_kernel $before), $good, $after)]
        #[doc = twins!(@program "compile_fail", kernel_twins!(@with_kernel $before), $bad, $after)]
        mod $name {}
    )*};
    (@with_kernel $before:literal) => {
        concat!(
            "use anabranch::kernel::*;
            #[kernel] fn scale(y: &mut [f32], x: &[f32], a: f32) { y[0] = a * x[0]; }
            let (scale, mut y, x) = (scale().forall(1), vec![0.0_f32], vec![0.0_f32]);\n",
            $before
        )
    };
}

kernel_twins! {
    a_kernel_gets_too_few_arguments:
        "rt.launch(scale, (&mut y, &x, ", good "2.0", bad "", "));";
    a_kernel_gets_a_number_of_another_type:
        "rt.launch(scale, (&mut y, &x, 2.0_", good "f32", bad "f64", "));";
    a_kernel_gets_an_array_of_another_type:
        "rt.launch(scale, (&mut y, &[0.0_", good "f32", bad "f64", "], 2.0));";
    a_kernel_gets_an_array_with_other_axes:
        "let x = anabranch::ndarray::Array::zeros(", good "1", bad "(1, 1)",
        "); rt.launch(scale, (&mut y, &x, 2.0));";
    a_kernel_writes_a_shared_array:
        "rt.launch(scale, (", good "&mut y", bad "&y", ", &x, 2.0));";
    a_kernel_reads_the_array_that_it_writes:
        "rt.launch(scale, (&mut y, ", good "&x", bad "&y", ", 2.0));";
    a_kernel_writes_a_read_only_handle:
        "rt.flow(|f| { let (y, x) = (f.array(", good "&mut y", bad "&y",
        "), f.array(&x)); f.launch(scale, (y, x, 2.0)); Ok(()) });";
    a_kernel_writes_what_its_task_only_reads:
        "rt.flow(|f| { let (y, x) = (f.array(&mut y), f.array(&x)); f.launch(scale, (y.",
        good "write", bad "read", "(), x, 2.0)); Ok(()) });";
    a_kernel_task_gets_a_plain_borrow:
        "rt.flow(|f| { let (y, handle) = (f.array(&mut y), f.array(&x)); f.launch(scale, (y, ",
        good "handle", bad "&x", ", 2.0)); Ok(()) });";
}

macro_rules! name_twins {
    ($($name:ident: $before:literal, good $good:literal, bad $bad:literal, $after:literal;)*) => {$(
        #[doc = twins!(@program "no_run", name_twins!(@with_imports $before), $good, $after)]
        #[doc = twins!(@program "compile_fail", name_twins!(@with_imports $before), $bad, $after)]
        mod $name {}
    )*};
    (@with_imports $before:literal) => {
        concat!("use anabranch::kernel::{device, kernel, Ordered};\n", $before)
    };
}

name_twins! {
    a_function_hides_a_built_in:
        "use anabranch::kernel::*; fn ", good "larger", bad "max", "(a: f32, _: f32) -> f32 { a }
        #[kernel] fn k(x: &mut [f32]) { x[0] = max(x[0], 1.0); }";
    a_trait_has_a_built_in_method:
        "trait Own: Sized { fn gamma(self) -> Self { self } } impl Own for f32 {} ",
        good "", bad "#[device]", " fn f(x: f32) -> f32 { x.gamma() }";
    a_trait_has_a_built_in_method_for_a_reference:
        "trait Own { fn abs(&self) -> f32 { 1.0 } } impl Own for f32 {}
        #[device] fn f(x: &f32) -> f32 { ", good "(*x)", bad "x", ".abs() }";
    a_trait_has_the_length_of_an_array:
        "trait Own { fn len(&self) -> usize { 1 } } impl Own for [u8; ", good "3", bad "2", "] {}
        #[kernel] fn k(x: &mut [usize]) { x[0] = [0_u8; 2].len(); }";
    a_trait_gives_a_type_parameter_a_method:
        "trait Own: Sized { fn max(self, _: Self) -> Self { self } } impl<T: Ordered> Own for T {} ",
        good "", bad "#[device]", " fn f<T: Ordered>(x: T) -> T { x.max(x) }";
    a_trait_gives_a_type_parameter_a_constant:
        "trait Own: Ordered { const PI: Self = Self::ONE; } impl<T: Ordered> Own for T {} ",
        good "", bad "#[device]", " fn f<T: Ordered>() -> T { T::PI }";
    a_trait_is_named_in_a_path:
        "trait Own { fn sqrt(x: f32) -> f32 { x } } impl Own for f32 {}
        #[device] fn f(x: f32) -> f32 { <f32", good "", bad " as Own", ">::sqrt(x) }";
    a_bound_has_the_name_of_a_built_in:
        "trait Real { fn sqrt(self) -> Self; } ",
        good "", bad "#[device]", " fn f<T: Real>(x: T) -> T { x.sqrt() }";
    a_module_has_the_name_of_a_type:
        "mod f32 { pub fn ", good "root", bad "sqrt", "(x: f32) -> f32 { x } }
        #[device] fn f(x: f32) -> f32 { f32::sqrt(x) }";
    a_struct_is_called_complex:
        "struct Complex<T> { im: T } ",
        good "", bad "#[device]", " fn f(z: Complex<f32>) -> f32 { z.im }";
    a_macro_is_called_assert:
        "macro_rules! ", good "check", bad "assert", " { ($condition:expr) => {}; }
        #[kernel] fn k(x: &[f32]) { assert!(x[0] > 0.0); }";
    a_macro_is_called_s:
        "use anabranch::ndarray::{ArrayRef1, s as slice}; macro_rules! s { ($all:expr) => { slice![1..] }; } ",
        good "", bad "#[device]", " fn f(x: &ArrayRef1<f32>) -> f32 { x.slice(s![..])[0] }";
    a_function_is_called_axis:
        "use anabranch::ndarray::{self, ArrayRef2}; fn Axis(_: usize) -> ndarray::Axis { ndarray::Axis(1) } ",
        good "", bad "#[device]", " fn f(x: &ArrayRef2<f32>) -> f32 { x.index_axis(Axis(0), 0)[0] }";
    a_trait_has_the_sum_of_a_view:
        "use anabranch::ndarray::ArrayView1; trait Own { fn sum(&self) -> f32 { 1.0 } }
        impl Own for ArrayView1<'_, f32> {} ",
        good "", bad "#[device]", " fn f(x: ArrayView1<f32>) -> f32 { x.sum() }";
    a_macro_is_imported_as_assert:
        "use std::", good "assert", bad "debug_assert", " as assert;
        #[kernel] fn k(x: &[f32]) { assert!(x[0] > 0.0); }";
}
