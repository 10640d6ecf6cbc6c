import pytest

from daq.errors import InputError
from prognostics import api
from prognostics.health.settings import HealthSettings
from tests.made_lives import store_run, wearing_values


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "rulenx"}, "There is no model 'rulenx'"),
        ({"interval": "CQR"}, "There is no interval 'CQR'"),
        ({"rul_cap": 0}, "Give a life above zero"),
        ({"rul_cap": float("nan")}, "Give a life above zero"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        api.train(tmp_path, **options)


@pytest.mark.parametrize("options", [{"score": "c2"}, {"link": "exp"}, {"threshold": 60}])
def test_a_bad_health_setting_is_refused(options):
    with pytest.raises(InputError, match=str(*options.values())):
        HealthSettings(**options)


def test_one_id_is_not_taken_for_a_list_of_letters(tmp_path):
    for unit in ("1", "2", "12"):
        store_run(tmp_path, unit, wearing_values(40, int(unit)))
    assert [each.unit for each in api.health(tmp_path, "12")] == ["12"]
