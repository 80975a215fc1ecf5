"""Writes torch_reference.txt, the values that reference_test.cc expects. Needs PyTorch."""

from pathlib import Path

import torch
from torch.nn import functional as F

LINES = [f"# Written by torch_reference.py with PyTorch {torch.__version__}."]


def rand(*shape):
    return torch.randint(-20, 21, shape).double() / 8


def write_tensor(word, tensor):
    kind = "float" if tensor.is_floating_point() else "int"
    numbers = [tensor.dim(), *tensor.shape, *(f"{v:.7g}" for v in tensor.flatten().tolist())]
    LINES.append(" ".join([word, kind, *map(str, numbers)]))


def case(kernel, args, results, **attributes):
    LINES.append(f"kernel {kernel}")
    for name, value in attributes.items():
        values = value if isinstance(value, list) else [value]
        LINES.append(" ".join([type(values[0]).__name__, name, *map(str, values)]))
    for arg in args:
        write_tensor("arg", arg if torch.is_tensor(arg) else torch.tensor(arg))
    for result in results:
        write_tensor("result", result)


def last(x):
    return x.permute(0, 2, 3, 1)


def products():
    for left, right in [
        ((3,), (3,)),
        ((3,), (2, 3, 2)),
        ((2, 2, 3), (3,)),
        ((2, 1, 2, 3), (3, 3, 2)),
        ((2, 2, 3), (3, 2)),
        ((2, 0), (0, 3)),
    ]:
        a, b = rand(*left), rand(*right)
        case("matmul", [a, b], [a @ b])
    x, w, bias = rand(2, 2, 3), rand(4, 3), rand(4)
    case("linear", [x, w], [F.linear(x, w)])
    case("linear", [x, w, bias], [F.linear(x, w, bias).relu()], activation="relu")
    a, c = rand(3, 2), rand(2, 1)
    y = torch.addmm(c, a.T, w.T, alpha=0.5, beta=2)
    case("gemm", [a, w, c], [y], alpha=0.5, beta=2.0, transA=1, transB=1)


def losses():
    x, labels, weights = rand(2, 3, 2), torch.tensor([[0, 2], [1, 2]]), rand(3).abs()
    case("softmax", [x], [x.softmax(-1)])
    case("softmax", [x * 400], [(x * 400).softmax(1)], axis=1)
    case("log_softmax", [x * 400], [(x * 400).log_softmax(0)], axis=0)
    name = "softmax_cross_entropy_loss"
    case(name, [x, labels], [F.cross_entropy(x, labels), x.log_softmax(1)])
    for reduction in ["mean", "sum", "none"]:
        loss = F.cross_entropy(x, labels, weights, ignore_index=1, reduction=reduction)
        case(name, [x, labels, weights], [loss], ignore_index=1, reduction=reduction)
    target = rand(2, 3, 2)
    case("mean_squared_error", [x, target], [F.mse_loss(x, target)])


def convolutions():
    x, w, bias, halves = rand(2, 2, 5, 4), rand(2, 2, 3, 2), rand(2), rand(2, 1, 2, 2)
    case("conv", [x, w], [F.conv2d(x, w)])
    y = F.conv2d(F.pad(x, (0, 2, 1, 0)), w, bias, stride=(2, 3))
    case("conv", [x, w, bias], [y], strides=[2, 3], pads=[1, 0, 0, 2])
    y = F.conv2d(x, halves, bias, dilation=(3, 2), groups=2).relu()
    case("conv", [x, halves, bias], [y], dilations=[3, 2], group=2, activation="relu")
    for mode, pads in [("SAME_UPPER", (0, 1, 1, 1)), ("SAME_LOWER", (1, 0, 1, 1))]:
        y = F.conv2d(F.pad(x, pads), w, stride=(2, 1))
        case("conv", [last(x), w], [last(y)], auto_pad=mode, strides=[2, 1], layout="NHWC")
    y = F.max_pool2d(F.conv2d(x, w, bias, padding=1).relu(), 2)
    layouts = {"layout": "NHWC", "out_layout": "NCHW"}
    case("conv_max_pool", [last(x), w, bias], [y], pads=[1] * 4, activation="relu", **layouts)


def pools():
    x = rand(1, 2, 5, 6)
    for ceil in [0, 1]:
        window = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": ceil}
        case("max_pool", [x], [F.max_pool2d(x, (2, 3), 2, 1, ceil_mode=bool(ceil))], **window)
        for counted in [0, 1]:
            y = F.avg_pool2d(x, (2, 3), 2, 1, bool(ceil), bool(counted))
            case("average_pool", [x], [y], count_include_pad=counted, **window)
    y = last(F.max_pool2d(x, 2, 1, 1, dilation=3))
    window = {"kernel_shape": [2, 2], "dilations": [3, 3], "pads": [1] * 4}
    case("max_pool", [last(x)], [y], layout="NHWC", **window)


def norms():
    x, scale, bias, mean, var = rand(2, 3, 2, 2), rand(3), rand(3), rand(3), rand(3).abs() + 1
    rest = [scale, bias, mean, var]
    case("batch_normalization", [x, *rest], [F.batch_norm(x, mean, var, scale, bias)])
    after = [mean.clone(), var.clone()]
    y = F.batch_norm(x, *after, scale, bias, training=True)
    training = {"training_mode": 1, "unbiased": 1}
    case("batch_normalization", [x, *rest], [y, *after], **training)
    case("batch_normalization", [last(x), *rest], [last(y), *after], layout="NHWC", **training)
    biased = 0.75 * var + 0.25 * x.var((0, 2, 3), correction=0)
    after = [0.75 * mean + 0.25 * x.mean((0, 2, 3)), biased]
    case("batch_normalization", [x, *rest], [y, *after], training_mode=1, momentum=0.75)
    scale, bias = rand(2, 2), rand(2, 2)
    y = F.layer_norm(x, (2, 2), scale, bias, 0.1)
    case("layer_normalization", [x, scale, bias], [y], axis=2, epsilon=0.1)
    case("layer_normalization", [x, scale[0]], [F.layer_norm(x, (2,), scale[0])])


def steps(kernel, optimizer, settings, moments, **attributes):
    w = rand(5)
    rule = optimizer([w], lr=0.125, **settings)
    state = [torch.zeros(5).double() for _ in moments]
    for step in [1, 2, 3]:
        w.grad = rand(5)
        count = [step] if kernel == "adam_step" else []
        args = [w.clone(), w.grad.clone(), 0.125, *count, *state]
        rule.step()
        state = [rule.state[w][name].clone() for name in moments]
        case(kernel, args, [w, *state], **attributes)


def optimizers():
    decay, velocity = {"weight_decay": 0.1}, ["momentum_buffer"]
    steps("sgd_step", torch.optim.SGD, decay, [], **decay)
    steps("sgd_step", torch.optim.SGD, {"momentum": 0.9}, velocity, momentum=0.9)
    settings = {"momentum": 0.5, "nesterov": 1, **decay}
    steps("sgd_step", torch.optim.SGD, settings, velocity, **settings)
    moments = ["exp_avg", "exp_avg_sq"]
    steps("adam_step", torch.optim.Adam, {}, moments)
    settings = {"betas": (0.5, 0.75), "eps": 0.1, **decay}
    ours = {"beta1": 0.5, "beta2": 0.75, "epsilon": 0.1, **decay}
    steps("adam_step", torch.optim.Adam, settings, moments, **ours)
    steps("adam_step", torch.optim.AdamW, decay, moments, decoupled=1, **decay)
    for most in [1.5, 100.0]:
        given, weights = [rand(3), rand(2, 2)], [rand(3), rand(2, 2)]
        for w, grad in zip(weights, given, strict=True):
            w.grad = grad.clone()
        torch.nn.utils.clip_grad_norm_(weights, most)
        case("clip_by_norm", [most, *given], [w.grad for w in weights])


torch.manual_seed(1)
for family in [products, losses, convolutions, pools, norms, optimizers]:
    family()
Path(__file__).with_suffix(".txt").write_text("\n".join(LINES) + "\n")
