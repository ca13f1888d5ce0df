//! Written by `scripts/fit_maths.py`. A constant's `_LOW` part is what rounding took from it.

#![allow(clippy::approx_constant, reason = "each goes with its low part")]

use super::Float;
use crate::rust::device;

pub const LN_2: Float = 0.6931471805599453;
pub const LN_2_LOW: Float = 2.3190468138462996e-17;
pub const LOG2_E: Float = 1.4426950408889634;
pub const LOG2_E_LOW: Float = 2.0355273740931033e-17;
pub const LOG10_E: Float = 0.4342944819032518;
pub const LOG10_E_LOW: Float = 1.098319650216765e-17;
pub const LOG10_2: Float = 0.3010299956639812;
pub const LOG10_2_LOW: Float = -2.8037281277851704e-18;
pub const HALF_PI: Float = 1.5707963267948966;
pub const HALF_PI_LOW: Float = 6.123233995736766e-17;
pub const HALF_PI_LOWER: Float = -1.4973849048591698e-33;
pub const INVERSE_PI: Float = 0.3183098861837907;
pub const INVERSE_PI_LOW: Float = -1.9678676675182486e-17;
pub const THIRD: Float = 0.3333333333333333;
pub const THIRD_LOW: Float = 1.850371707708594e-17;
pub const SQRT_HALF: Float = 0.7071067811865476;
pub const LN_SQRT_2_PI_E: Float = 1.4189385332046727;
pub const LN_SQRT_2_PI_E_LOW: Float = 7.223936088184323e-17;
pub const ERF_LIMIT: Float = 6.0;

/// `(exp(x) - 1 - x) / x²`, for `|x|` up to `ln(2) / 2`.
#[device(crate = crate)]
pub fn exp_tail(x: Float) -> Float {
    let sum: Float = 2.505372055944819e-8;
    let sum = sum.mul_add(x, 2.762607390308011e-7);
    let sum = sum.mul_add(x, 2.755740782220654e-6);
    let sum = sum.mul_add(x, 2.4801505188526972e-5);
    let sum = sum.mul_add(x, 1.984126971859295e-4);
    let sum = sum.mul_add(x, 1.3888888931630472e-3);
    let sum = sum.mul_add(x, 8.333333333389776e-3);
    let sum = sum.mul_add(x, 0.04166666666657658);
    let sum = sum.mul_add(x, 0.16666666666666588);
    sum.mul_add(x, 0.5000000000000006)
}

/// `(exp2(x) - 1) / x`, for `|x|` up to 0.5.
#[device(crate = crate)]
pub fn exp2_tail(x: Float) -> Float {
    let sum: Float = 4.434766638504461e-10;
    let sum = sum.mul_add(x, 7.073783100324249e-9);
    let sum = sum.mul_add(x, 1.0178199601923026e-7);
    let sum = sum.mul_add(x, 1.3215435283195081e-6);
    let sum = sum.mul_add(x, 1.5252733493059618e-5);
    let sum = sum.mul_add(x, 1.5403530457110283e-4);
    let sum = sum.mul_add(x, 1.333355814677468e-3);
    let sum = sum.mul_add(x, 9.61812910759412e-3);
    let sum = sum.mul_add(x, 0.055504108664820084);
    let sum = sum.mul_add(x, 0.2402265069591013);
    sum.mul_add(x, 0.6931471805599453)
}

/// `(ln(1 + x) - x + x²/2) / x³`, for `1 + x` from `√½` to `√2`.
#[device(crate = crate)]
pub fn ln_tail(x: Float) -> Float {
    let square = x * x;
    let even: Float = -0.05980088370058777;
    let even = even.mul_add(square, -0.05678443880236523);
    let even = even.mul_add(square, -0.06196565168002472);
    let even = even.mul_add(square, -0.07149450146385579);
    let even = even.mul_add(square, -0.08332912945392557);
    let even = even.mul_add(square, -0.10000015226509161);
    let even = even.mul_add(square, -0.12499999691037676);
    let even = even.mul_add(square, -0.16666666669830157);
    let odd: Float = 0.026134381641960327;
    let odd = odd.mul_add(square, 0.06503751860291813);
    let odd = odd.mul_add(square, 0.05668433695290317);
    let odd = odd.mul_add(square, 0.06684570284990643);
    let odd = odd.mul_add(square, 0.07691531974631692);
    let odd = odd.mul_add(square, 0.09090923803477549);
    let odd = odd.mul_add(square, 0.11111111151715547);
    let odd = odd.mul_add(square, 0.14285714280017806);
    let sum = odd.mul_add(x, even).mul_add(x, 0.20000000000067236);
    let sum = sum.mul_add(x, -0.2499999999998796);
    sum.mul_add(x, 0.3333333333333314)
}

/// `(atanh(s) - s - s³/3) / s⁵` at `x = s²`, for `s` up to `3 - 2√2`.
#[device(crate = crate)]
pub fn atanh_tail(x: Float) -> Float {
    let sum: Float = 0.06598349615743616;
    let sum = sum.mul_add(x, 0.06628389365632696);
    let sum = sum.mul_add(x, 0.07693379483244464);
    let sum = sum.mul_add(x, 0.0909089216626105);
    let sum = sum.mul_add(x, 0.11111111260153933);
    let sum = sum.mul_add(x, 0.1428571428504874);
    sum.mul_add(x, 0.2000000000000113)
}

/// `(sin(s) - s) / s³` at `x = s²`, for `s` up to 0.79.
#[device(crate = crate)]
pub fn sin_tail(x: Float) -> Float {
    let sum: Float = 1.5894318812089304e-10;
    let sum = sum.mul_add(x, -2.5050715565192126e-8);
    let sum = sum.mul_add(x, 2.7557313421092996e-6);
    let sum = sum.mul_add(x, -1.984126982902891e-4);
    let sum = sum.mul_add(x, 8.333333333321442e-3);
    sum.mul_add(x, -0.16666666666666627)
}

/// `(cos(s) - 1 + s²/2) / s⁴` at `x = s²`, for `s` up to 0.79.
#[device(crate = crate)]
pub fn cos_tail(x: Float) -> Float {
    let sum: Float = -1.1357208877451773e-11;
    let sum = sum.mul_add(x, 2.0875675641622557e-9);
    let sum = sum.mul_add(x, -2.7557313997354174e-7);
    let sum = sum.mul_add(x, 2.480158728823464e-5);
    let sum = sum.mul_add(x, -1.388888888887209e-3);
    sum.mul_add(x, 0.04166666666666659)
}

/// `(asin(s) - s) / s³` at `x = s²`, for `s` up to 0.5.
#[device(crate = crate)]
pub fn asin_tail(x: Float) -> Float {
    let sum: Float = 0.03191217735441319;
    let sum = sum.mul_add(x, -0.01622411619660725);
    let sum = sum.mul_add(x, 0.019528176933076687);
    let sum = sum.mul_add(x, 6.528008036826766e-3);
    let sum = sum.mul_add(x, 0.012169203912417947);
    let sum = sum.mul_add(x, 0.013885236679479992);
    let sum = sum.mul_add(x, 0.017359704634041875);
    let sum = sum.mul_add(x, 0.022371758059707505);
    let sum = sum.mul_add(x, 0.030381959136536605);
    let sum = sum.mul_add(x, 0.04464285682834029);
    let sum = sum.mul_add(x, 0.07500000000336997);
    sum.mul_add(x, 0.16666666666665408)
}

/// `(atan(s) - s) / s³` at `x = s²`, for `s` up to 1.
#[device(crate = crate)]
pub fn atan_tail(x: Float) -> Float {
    let square = x * x;
    let even: Float = 1.322525894913789e-5;
    let even = even.mul_add(square, 8.313304417271369e-4);
    let even = even.mul_add(square, 7.1965513896284e-3);
    let even = even.mul_add(square, 0.021984927291430287);
    let even = even.mul_add(square, 0.0366419497654809);
    let even = even.mul_add(square, 0.047223229552725565);
    let even = even.mul_add(square, 0.058805278633131494);
    let even = even.mul_add(square, 0.0769227984025985);
    let even = even.mul_add(square, 0.11111111007030429);
    let odd: Float = -1.521627110323616e-4;
    let odd = odd.mul_add(square, -2.884943018278235e-3);
    let odd = odd.mul_add(square, -0.01390062892317375);
    let odd = odd.mul_add(square, -0.02990391940056113);
    let odd = odd.mul_add(square, -0.042191808801921846);
    let odd = odd.mul_add(square, -0.05253518770664683);
    let odd = odd.mul_add(square, -0.06666404065663363);
    let odd = odd.mul_add(square, -0.09090907003071108);
    let sum = odd.mul_add(x, even).mul_add(x, -0.1428571428257525);
    let sum = sum.mul_add(x, 0.19999999999951462);
    sum.mul_add(x, -0.3333333333333307)
}

/// `(sinh(s) - s) / s³` at `x = s²`, for `s` up to 1.
#[device(crate = crate)]
pub fn sinh_tail(x: Float) -> Float {
    let sum: Float = 7.758748376823943e-13;
    let sum = sum.mul_add(x, 1.6057259782481766e-10);
    let sum = sum.mul_add(x, 2.5052123136548346e-8);
    let sum = sum.mul_add(x, 2.7557319157072983e-6);
    let sum = sum.mul_add(x, 1.984126984143187e-4);
    let sum = sum.mul_add(x, 8.333333333333148e-3);
    sum.mul_add(x, 0.16666666666666669)
}

/// `(tanh(s) - s) / s³` at `x = s²`, for `s` up to 0.625.
#[device(crate = crate)]
pub fn tanh_tail(x: Float) -> Float {
    let sum: Float = -1.6072538350701635e-5;
    let sum = sum.mul_add(x, 7.714429493960832e-5);
    let sum = sum.mul_add(x, -2.2856414058986392e-4);
    let sum = sum.mul_add(x, 5.863165014022421e-4);
    let sum = sum.mul_add(x, -1.4549588647761308e-3);
    let sum = sum.mul_add(x, 3.59198917098277e-3);
    let sum = sum.mul_add(x, -8.863221002251868e-3);
    let sum = sum.mul_add(x, 0.021869487576064803);
    let sum = sum.mul_add(x, -0.05396825393126651);
    let sum = sum.mul_add(x, 0.1333333333326209);
    sum.mul_add(x, -0.33333333333332854)
}

/// `erf(s) / s - 1` at `x = s²`, for `s` up to 1.
#[device(crate = crate)]
pub fn erf_tail(x: Float) -> Float {
    let sum: Float = -7.779472005943964e-10;
    let sum = sum.mul_add(x, 1.3710982203958857e-8);
    let sum = sum.mul_add(x, -1.6206314154620464e-7);
    let sum = sum.mul_add(x, 1.6447131619599692e-6);
    let sum = sum.mul_add(x, -1.4924712305578151e-5);
    let sum = sum.mul_add(x, 1.2055293577062611e-4);
    let sum = sum.mul_add(x, -8.548325929318811e-4);
    let sum = sum.mul_add(x, 5.22397760611853e-3);
    let sum = sum.mul_add(x, -0.02686617064311147);
    let sum = sum.mul_add(x, 0.11283791670944185);
    let sum = sum.mul_add(x, -0.3761263890318352);
    sum.mul_add(x, 0.12837916709551256)
}

/// The fourth root of `erfc(x + 1)`, up to `ERF_LIMIT`. Only `1 - root⁴` is accurate.
#[device(crate = crate)]
pub fn erfc_root(x: Float) -> Float {
    let square = x * x;
    let even: Float = 9.905271688201411e-13;
    let even = even.mul_add(square, 1.7709717911676254e-10);
    let even = even.mul_add(square, 2.3850570810292193e-9);
    let even = even.mul_add(square, -6.258083811325413e-9);
    let even = even.mul_add(square, 2.6819712020907263e-7);
    let even = even.mul_add(square, -9.498988610106602e-6);
    let even = even.mul_add(square, 2.961157865494957e-4);
    let even = even.mul_add(square, -4.930829762346761e-3);
    let even = even.mul_add(square, 0.05089054942589766);
    let odd: Float = -2.3590555596886853e-14;
    let odd = odd.mul_add(square, -1.7895465478147482e-11);
    let odd = odd.mul_add(square, -9.78713039767701e-10);
    let odd = odd.mul_add(square, 1.916700740950518e-9);
    let odd = odd.mul_add(square, -1.417083691050709e-7);
    let odd = odd.mul_add(square, 3.6214112998518943e-6);
    let odd = odd.mul_add(square, -7.3404427077872e-5);
    let odd = odd.mul_add(square, 7.76794967763028e-4);
    let odd = odd.mul_add(square, -4.030979493081087e-3);
    let sum = odd.mul_add(x, even).mul_add(x, 4.3157217267672035e-3);
    let sum = sum.mul_add(x, -0.4154853221616312);
    sum.mul_add(x, 0.6297695139034098)
}

/// `erfc(s) exp(s²) (s + ½)` at `x = (s - 3) / (s + 3)`, from zero until `erfc` underflows.
#[device(crate = crate)]
pub fn scaled_erfc(x: Float) -> Float {
    let square = x * x;
    let even: Float = -4.837812681451254e-10;
    let even = even.mul_add(square, -3.016138183312794e-9);
    let even = even.mul_add(square, 4.500993485187566e-8);
    let even = even.mul_add(square, -3.0282312661380885e-7);
    let even = even.mul_add(square, 1.7329884957274364e-6);
    let even = even.mul_add(square, -1.0049050650919016e-5);
    let even = even.mul_add(square, 6.254936463412419e-5);
    let even = even.mul_add(square, -3.899160851405996e-4);
    let even = even.mul_add(square, 1.2646959029021007e-3);
    let even = even.mul_add(square, 0.03415401367227991);
    let even = even.mul_add(square, 0.0648225793513726);
    let odd: Float = -3.1310183141607465e-9;
    let odd = odd.mul_add(square, 2.0179268648220905e-8);
    let odd = odd.mul_add(square, -7.141850598585155e-8);
    let odd = odd.mul_add(square, 1.797484915544341e-7);
    let odd = odd.mul_add(square, -3.667434045769735e-7);
    let odd = odd.mul_add(square, 2.4751499008993012e-6);
    let odd = odd.mul_add(square, -5.258000064961696e-5);
    let odd = odd.mul_add(square, 9.443451944219956e-4);
    let odd = odd.mul_add(square, -0.011885257460548);
    let odd = odd.mul_add(square, -0.05963683170760407);
    let sum = odd.mul_add(x, even).mul_add(x, -0.02378114717672616);
    let sum = sum.mul_add(x, -0.06781055306229053);
    sum.mul_add(x, 0.6265040291348648)
}

/// `s (ln(s!) - ln(√(2πs) (s/e)^s))` at `x = 1 / s²`, for `s` from 8.
#[device(crate = crate)]
pub fn stirling_tail(x: Float) -> Float {
    let sum: Float = 4.9877188117648805e-3;
    let sum = sum.mul_add(x, -1.8864063224870193e-3);
    let sum = sum.mul_add(x, 8.413922684427466e-4);
    let sum = sum.mul_add(x, -5.95235853273172e-4);
    let sum = sum.mul_add(x, 7.936507864102003e-4);
    let sum = sum.mul_add(x, -2.7777777777674355e-3);
    sum.mul_add(x, 0.08333333333333333)
}

/// `ln(Γ(s)) / ((s - 1) (s - 2))` at `x = s - 1.5`, for `|x|` up to 0.625.
#[device(crate = crate)]
pub fn ln_gamma_quotient(x: Float) -> Float {
    let square = x * x;
    let even: Float = -5.204989079625592e-6;
    let even = even.mul_add(square, 1.31015248474197e-7);
    let even = even.mul_add(square, -1.366109450254751e-5);
    let even = even.mul_add(square, -2.512013865366268e-5);
    let even = even.mul_add(square, -6.666772909852684e-5);
    let even = even.mul_add(square, -1.688285796223262e-4);
    let even = even.mul_add(square, -4.3800327445084667e-4);
    let even = even.mul_add(square, -1.1644138160395753e-3);
    let even = even.mul_add(square, -3.2120741099474154e-3);
    let even = even.mul_add(square, -9.425622447558266e-3);
    let even = even.mul_add(square, -0.031308487501022754);
    let odd: Float = 7.739206794192964e-6;
    let odd = odd.mul_add(square, 6.75122701467433e-7);
    let odd = odd.mul_add(square, 2.0643055249107395e-5);
    let odd = odd.mul_add(square, 4.023476931472323e-5);
    let odd = odd.mul_add(square, 1.0601808522932685e-4);
    let odd = odd.mul_add(square, 2.712104626556357e-4);
    let odd = odd.mul_add(square, 7.115296222443865e-4);
    let odd = odd.mul_add(square, 1.9229156265757035e-3);
    let odd = odd.mul_add(square, 5.446457865630711e-3);
    let odd = odd.mul_add(square, 0.01679709863074098);
    let sum = odd.mul_add(x, even).mul_add(x, 0.06291140107456862);
    let sum = sum.mul_add(x, -0.14595989591430603);
    sum.mul_add(x, 0.4831289505409809)
}

/// A digit of `2 / π` in base 2⁶⁴. Digit 0 is the whole part.
#[device(crate = crate)]
pub fn two_over_pi_digit(index: u64) -> u64 {
    let mut word: u64 = 0;
    word |= if index == 1 { 0xa2f9836e4e441529 } else { 0 };
    word |= if index == 2 { 0xfc2757d1f534ddc0 } else { 0 };
    word |= if index == 3 { 0xdb6295993c439041 } else { 0 };
    word |= if index == 4 { 0xfe5163abdebbc561 } else { 0 };
    word |= if index == 5 { 0xb7246e3a424dd2e0 } else { 0 };
    word |= if index == 6 { 0x06492eea09d1921c } else { 0 };
    word |= if index == 7 { 0xfe1deb1cb129a73e } else { 0 };
    word |= if index == 8 { 0xe88235f52ebb4484 } else { 0 };
    word |= if index == 9 { 0xe99c7026b45f7e41 } else { 0 };
    word |= if index == 10 { 0x3991d639835339f4 } else { 0 };
    word |= if index == 11 { 0x9c845f8bbdf9283b } else { 0 };
    word |= if index == 12 { 0x1ff897ffde05980f } else { 0 };
    word |= if index == 13 { 0xef2f118b5a0a6d1f } else { 0 };
    word |= if index == 14 { 0x6d367ecf27cb09b7 } else { 0 };
    word |= if index == 15 { 0x4f463f669e5fea2d } else { 0 };
    word |= if index == 16 { 0x7527bac7ebe5f17b } else { 0 };
    word |= if index == 17 { 0x3d0739f78a5292ea } else { 0 };
    word |= if index == 18 { 0x6bfb5fb11f8d5d08 } else { 0 };
    word |= if index == 19 { 0x56033046fc7b6bab } else { 0 };
    word
}
