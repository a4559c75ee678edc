import json

from thawrec.cli.main import main


def test_schemas_list_the_required_fields(capsys):
    assert main(["schema"]) == 0
    schemas = json.loads(capsys.readouterr().out)
    assert list(schemas) == ["ratings", "interactions", "social", "users", "items", "list"]
    assert schemas["social"]["required"] == ["user", "friend"]
    assert {"items", "scores", "reasons"} <= set(schemas["list"]["required"])
    assert main(["schema", "--only", "items"]) == 0
    assert json.loads(capsys.readouterr().out) == schemas["items"]
