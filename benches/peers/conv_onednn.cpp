// One forward convolution by oneDNN, for benches/python/convolution.py to call.

#include <oneapi/dnnl/dnnl.hpp>

using dnnl::memory;
using tag = memory::format_tag;

struct Layer {
    dnnl::engine engine{dnnl::engine::kind::cpu, 0};
    dnnl::stream stream{engine};
    // In the caller's layout, and in the one that the primitive chose.
    memory x, y, own_x, own_y, own_w;
    dnnl::convolution_forward primitive;
    dnnl::reorder in, out;
};

static memory::desc floats(const memory::dims &shape, tag layout) {
    return {shape, memory::data_type::f32, layout};
}

// `v` holds n, c, h, w, k, r, s, the two outputs, strides and dilations, four paddings and the groups.
extern "C" Layer *layer_new(const int64_t *v, bool blocked, float *x, float *w, float *y) {
    auto *layer = new Layer;
    const int64_t groups = v[17];
    const memory::dims input{v[0], v[1], v[2], v[3]}, output{v[0], v[4], v[7], v[8]};
    const memory::dims weights = groups > 1
        ? memory::dims{groups, v[4] / groups, v[1] / groups, v[5], v[6]}
        : memory::dims{v[4], v[1], v[5], v[6]};
    const tag layout = blocked ? tag::any : tag::nchw;
    const dnnl::convolution_forward::primitive_desc plan(
        layer->engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_auto,
        floats(input, layout), floats(weights, tag::any), floats(output, layout), {v[9], v[10]},
        {v[11] - 1, v[12] - 1}, {v[13], v[14]}, {v[15], v[16]});
    layer->primitive = dnnl::convolution_forward(plan);

    memory given(floats(weights, groups > 1 ? tag::goihw : tag::oihw), layer->engine, w);
    layer->own_w = memory(plan.weights_desc(), layer->engine);
    dnnl::reorder(given, layer->own_w).execute(layer->stream, given, layer->own_w);
    layer->own_x = layer->x = memory(floats(input, tag::nchw), layer->engine, x);
    layer->own_y = layer->y = memory(floats(output, tag::nchw), layer->engine, y);
    if (plan.src_desc() != layer->x.get_desc()) {
        layer->own_x = memory(plan.src_desc(), layer->engine);
        layer->in = dnnl::reorder(layer->x, layer->own_x);
    }
    if (plan.dst_desc() != layer->y.get_desc()) {
        layer->own_y = memory(plan.dst_desc(), layer->engine);
        layer->out = dnnl::reorder(layer->own_y, layer->y);
    }
    return layer;
}

// Without `convert`, the input and the output stay in the primitive's layout.
extern "C" void layer_run(Layer *layer, bool convert) {
    if (convert && layer->in) layer->in.execute(layer->stream, layer->x, layer->own_x);
    layer->primitive.execute(layer->stream, {{DNNL_ARG_SRC, layer->own_x},
                                             {DNNL_ARG_WEIGHTS, layer->own_w},
                                             {DNNL_ARG_DST, layer->own_y}});
    if (convert && layer->out) layer->out.execute(layer->stream, layer->own_y, layer->y);
    layer->stream.wait();
}

extern "C" void layer_free(Layer *layer) { delete layer; }
