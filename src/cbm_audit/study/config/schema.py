"""The config's JSON Schema, with which editors complete and check it.  python -m cbm_audit.study.config.schema"""

import json

from cbm_audit.study.config.study import Study

FILE_NAME = "config.schema.json"


def schema_text() -> str:
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **Study.model_json_schema()}) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
