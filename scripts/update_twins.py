"""The optimizers' updates in PyTorch, for operator_benchmark.py."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Step = Callable[[], object]

# A connected layer's outputs and inputs, at the two sizes.
LAYERS = ((64, 128), (2048, 4096))
RATE, DECAY = 1e-8, 1e-4


def lamb(tensors: list[Tensor], lr: float, weight_decay: float, **_: bool) -> Step:
    """PyTorch has no LAMB, so this makes it of as few passes as its operators allow."""
    weights: list[Tensor] = [tensor.detach() for tensor in tensors]
    gradients = [tensor.grad for tensor in tensors if tensor.grad is not None]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _moment in range(2))
    steps = itertools.count(1)

    def step() -> None:
        number = next(steps)
        root = (1 - 0.999**number) ** 0.5
        torch._foreach_lerp_(means, gradients, 0.1)
        torch._foreach_mul_(squares, 0.999)
        torch._foreach_addcmul_(squares, gradients, gradients, 0.001)
        divisors = torch._foreach_sqrt(squares)
        torch._foreach_add_(divisors, 1e-8 * root)
        directions = torch._foreach_mul(weights, weight_decay)
        torch._foreach_addcdiv_(directions, means, divisors, root / (1 - 0.9**number))
        for weight, direction in zip(weights, directions, strict=True):
            weight.sub_(direction, alpha=lr * (weight.norm() / direction.norm()).item())

    return step


def stepper(kind: Callable[..., torch.optim.Optimizer], **options: float) -> Callable[..., Step]:
    def make(tensors: list[Tensor], **more: float) -> Step:
        return functools.partial(kind(tensors, **options, **more).step)

    return make


@dataclass
class Update:
    name: str
    keys: str  # of [net]
    make_step: Callable[..., Step]
    moments: int  # tensors of state for each weight
    forms: tuple[str, ...] = ("foreach", "fused")

    def cfg(self, size: int) -> str:
        outputs, inputs = LAYERS[size]
        return (
            f"[net] inputs={inputs} {self.keys}\n[connected] output={outputs} activation=linear\n[softmax]\n"
        )

    def moved_bytes(self, size: int) -> int:
        """The gradient is read, and the weight and each moment are read and written."""
        outputs, inputs = LAYERS[size]
        return 4 * outputs * (inputs + 1) * (3 + 2 * self.moments)

    def step(self, size: int, form: str) -> Step:
        tensors = [torch.randn(shape, requires_grad=True) for shape in (LAYERS[size], LAYERS[size][:1])]
        for tensor in tensors:
            tensor.grad = torch.randn_like(tensor)
        return self.make_step(tensors, lr=RATE, weight_decay=DECAY, **{form: True})


UPDATES = [
    Update("sgd update", "optimizer=sgd", stepper(torch.optim.SGD, momentum=0.9), 1),
    Update("adam update", "optimizer=adam", stepper(torch.optim.Adam), 2),
    Update("adamw update", "optimizer=adamw", stepper(torch.optim.AdamW), 2),
    Update("amsgrad update", "optimizer=adamw amsgrad=1", stepper(torch.optim.AdamW, amsgrad=True), 3),
    Update(
        "rmsprop update", "optimizer=rmsprop", stepper(torch.optim.RMSprop, momentum=0.9), 2, ("foreach",)
    ),
    Update("lamb update", "optimizer=lamb", lamb, 2, ("foreach",)),
]
