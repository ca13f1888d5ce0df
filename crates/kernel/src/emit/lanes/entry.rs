//! The entry function: its arguments, and the loops over a launch's items.

use super::super::text::put;
use super::polls::TURNS_BETWEEN_POLLS;
use super::{C, Walker};
use crate::ir::Id;
use crate::{ParameterType, PartType, Type};

/// See [`Plan`](super::Plan).
pub const GRID_WORDS: usize = 7;
/// See [`Plan`](super::Plan).
pub const STOPPED: u32 = 2;

impl Walker<'_> {
    /// The macros that the helpers and the finished entry function depend on.
    pub(super) fn geometry(&self) -> String {
        let half = self.width / 8;
        let list = |lanes: std::ops::Range<usize>| {
            let lanes: Vec<_> = lanes.map(|lane| lane.to_string()).collect();
            lanes.join(", ")
        };
        let calls = |lanes| Vec::from_iter((0..lanes).map(|lane| format!("f({lane})"))).join(", ");
        let zip = |first: usize, side: usize| {
            let pairs = (first..first + side / 2).map(|lane| format!("{lane}, {}", lane + side));
            Vec::from_iter(pairs).join(", ")
        };
        let macros = [
            ("WIDTH", self.width.to_string()),
            ("LANES", self.lanes.to_string()),
            ("RUN", self.plan.lanes.to_string()),
            ("ZIP_LOW32", zip(0, 2 * half)),
            ("ZIP_HIGH32", zip(half, 2 * half)),
            ("ZIP_LOW64", zip(0, half)),
            ("ZIP_HIGH64", zip(half / 2, half)),
            ("LOW_LANES", list(0..half)),
            ("HIGH_LANES", list(half..2 * half)),
            ("REPEAT32(x)", vec!["x"; 2 * half].join(", ")),
            ("REPEAT64(x)", vec!["x"; half].join(", ")),
            ("FOR_LANES32(f)", calls(2 * half)),
            ("FOR_LANES64(f)", calls(half)),
            ("FRAME_BYTES", format!("{}u", self.plan.frame_bytes)),
        ];
        macros
            .map(|(name, text)| format!("#define {name} {text}\n"))
            .concat()
    }

    pub(super) fn entry(&mut self, name: &str) {
        put!(
            self.text,
            "u32 {name}(const u64 *words, u64 unit, u64 end, u64 scratch, u64 *report,
                        bool stopped(void)) {{
               i64 turns = {TURNS_BETWEEN_POLLS};
               const u64 dimensions = words[0];
               const u64 groups0 = words[1], size0 = words[4];
               const u64 groups1 = words[2], size1 = words[5];
               const u64 groups2 = words[3], size2 = words[6];"
        );
        self.scalar_parameters();
        self.place_arrays();
        self.declare_prefetching();
        let shared_bytes = self.plan.shared_bytes;
        put!(self.text, "const u64 frames = scratch + {shared_bytes}u;");
        match self.kernel.signature.grouped {
            true => self.over_groups(),
            false => self.over_items(),
        }
        self.text.line("return 0;");
        self.text.line("}");
    }

    /// An id or a size, for lane 0.
    pub(super) fn id(&self, id: Id, d: u8) -> String {
        match (id, self.kernel.signature.grouped) {
            (Id::Global, _) | (Id::Group, false) => format!("global{d}"),
            (Id::NumGroups, _) | (Id::GlobalSize, false) => format!("groups{d}"),
            (Id::Local, true) => format!("local{d}"),
            (Id::Group, true) => format!("group{d}"),
            (Id::LocalSize, true) => format!("size{d}"),
            (Id::GlobalSize, true) => format!("(groups{d} * size{d})"),
            (Id::Local, false) => "((u64)0)".into(),
            (Id::LocalSize, false) => "((u64)1)".into(),
        }
    }

    /// Where the parameter at `position` starts in `words`.
    pub(super) fn first_word(&self, position: usize) -> usize {
        let words = |parameter: &ParameterType| match parameter {
            ParameterType::Scalar(_) => 2,
            ParameterType::Array { axes, .. } => 1 + 2 * axes,
        };
        let earlier = self.kernel.signature.parameters[..position].iter();
        GRID_WORDS + earlier.map(words).sum::<usize>()
    }

    fn scalar_parameters(&mut self) {
        for (position, parameter) in self.kernel.signature.parameters.iter().enumerate() {
            let ParameterType::Scalar(element) = parameter else {
                continue;
            };
            let ty = element.part();
            for part in 0..element.parts() {
                let word = format!("words[{}]", self.first_word(position) + part);
                let value = C.reinterpret(Type::U64, ty, &word);
                put!(self.text, "const {ty} p{position}_{part} = {value};");
            }
        }
    }

    /// A unit is a run of lanes. Units go along a row, and then from row to row.
    fn over_items(&mut self) {
        let [x, y, z] = [[0, 1, 2], [1, 0, 2], [2, 1, 0]][self.plan.dimension];
        put!(
            self.text,
            "const u64 runs = (groups{x} - 1) / RUN + 1, row = unit / runs, frame = frames;
             u64 run = unit % runs, global{y} = row % groups{y}, global{z} = row / groups{y};
             for (u64 left = end - unit; left; run = 0) {{
               const u64 taken = left < runs - run ? left : runs - run;
               const u64 stop = run + taken < runs ? (run + taken) * RUN : groups{x};
               for (u64 global{x} = run * RUN, count; global{x} < stop; global{x} += count) {{
                 count = RUN;"
        );
        self.stretch(&format!("global{x}"));
        put!(self.text, "u32 on = first(least(stop - global{x}, count));");
        self.block(&self.kernel.body);
        put!(
            self.text,
            "  }}
               left -= taken;
               if (++global{y} == groups{y}) global{y} = 0, global{z}++;
             }}"
        );
    }

    /// A unit is a group. Each run of lanes goes as far as its next barrier, until all have ended.
    /// Every run keeps its own place, so a race that makes runs disagree does no further harm.
    fn over_groups(&mut self) {
        let barriers = self.flow.barriers.len();
        let text = &mut self.text;
        text.line("for (; unit < end; unit++) {");
        text.line("const u64 group0 = unit % groups0, row = unit / groups0;");
        text.line("const u64 group1 = row % groups1, group2 = row / groups1;");
        text.line("for (bool resuming = 0, waiting = 1; waiting; resuming = 1) {");
        text.line("waiting = 0;");
        text.line("u64 frame = frames;");
        text.line("for (u64 local2 = 0; local2 < size2; local2++)");
        text.line("for (u64 local1 = 0; local1 < size1; local1++)");
        text.line("for (u64 local0 = 0; local0 < size0; local0 += RUN) {");
        for d in 0..3 {
            put!(text, "const u64 global{d} = group{d} * size{d} + local{d};");
        }
        text.line("u32 on = first(least(size0 - local0, RUN));");
        if barriers == 0 {
            self.block(&self.kernel.body);
        } else {
            self.plan.barriers = true;
            let place = self.reserve_in_frame(4);
            put!(self.text, "u32 *const place = AT(u32, frame + {place}u);");
            self.text.line("if (resuming) switch (*place) {");
            for barrier in 1..=barriers {
                put!(self.text, "case {barrier}: goto resume{barrier};");
            }
            self.text.line("default: goto next;");
            self.text.line("}");
            self.block(&self.kernel.body);
            self.text.line("*place = 0;");
            self.text.line("next: frame += FRAME_BYTES;");
        }
        for _ in 0..3 {
            self.text.line("}");
        }
    }
}
