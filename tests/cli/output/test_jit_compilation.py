from numba import njit

from thawrec.cli.output.jit_compilation import report_jit_compilation


def test_compilation_is_reported_once_and_a_cached_kernel_is_not(capsys):
    double_value = njit(lambda value: 2 * value)
    with report_jit_compilation():
        double_value(1), double_value(1.5)
    assert capsys.readouterr().err.count("Compiling") == 1
    with report_jit_compilation():
        double_value(2)
    assert not capsys.readouterr().err
