"""A mypy plugin that promotes NumPy scalars to `int` and `float`, as numba does inside a kernel."""

from mypy.plugin import Plugin

PROMOTIONS = {"numpy.integer": "builtins.int", "numpy.floating": "builtins.float"}


def add_promotion(context):
    context.cls.info._promote.append(context.api.named_type(PROMOTIONS[context.cls.fullname]))


class NumpyScalarPlugin(Plugin):
    def get_customize_class_mro_hook(self, fullname):
        return add_promotion if fullname in PROMOTIONS else None


def plugin(version):
    return NumpyScalarPlugin
