import io

import numpy as np
from matplotlib.figure import Figure

import adajax

BOX = adajax.Box(-1.0, 1.0)
PROBLEM = adajax.problems.linear(np.random.default_rng(0).normal(0.5, 1, (50, 2)), BOX, shuffle=True)


def test_a_run_prints_a_row_for_each_checkpoint():
    result = adajax.run(adajax.ogd(0.1, domain=BOX), PROBLEM, checkpoints=[10])
    header, _, last, status = str(result).splitlines()
    assert header.split() == ["round", "loss", "regret", "gap", "bound"]
    expected = [50, result.loss[-1], result.regret[-1], 0, result.bound[-1]]
    np.testing.assert_allclose([float(cell) for cell in last.split()], expected, rtol=1e-3)
    assert status == "status: ok; engine: dense"


def test_plots_draw_the_mean_regret_and_the_bound():
    result = adajax.sweep(adajax.ogd, PROBLEM, grid={"learning_rate": [0.01, 0.3, 100.0]}, seeds=2)
    regret, bound = result.best().plot(Figure().subplots()).lines
    np.testing.assert_allclose(regret.get_ydata(), result.regret[1].mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(bound.get_ydata(), result.bound[1].mean(axis=0), rtol=1e-6)
    assert len(result.plot(Figure().subplots()).lines) == 6


def test_names_in_a_plot_stay_text():
    names = [r"$\notmath{$", "_hidden"]
    axes = adajax.compare(dict.fromkeys(names, adajax.ogd), PROBLEM).plot(Figure().subplots())
    axes.figure.savefig(io.BytesIO(), format="png")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [*names, "bound"]
