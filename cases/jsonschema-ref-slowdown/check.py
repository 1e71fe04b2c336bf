"""Following a `$ref` does not cost more in a schema that has many other definitions.

It counts function calls instead of time, so that a busy machine cannot change the result.
"""

import cProfile
import pstats

import jsonschema


def calls(unused):
    definitions = {f"unused{n}": {"type": "string"} for n in range(unused)}
    schema = {
        "definitions": {**definitions, "count": {"type": "integer"}},
        "items": {"$ref": "#/definitions/count"},
    }
    validator = jsonschema.Draft7Validator(schema)
    with cProfile.Profile() as profile:
        validator.validate([0] * 500)
    return pstats.Stats(profile).total_calls


small, large = calls(0), calls(200)
print(small, "calls in a small schema,", large, "in a large one")
assert large < 2 * small, "each $ref searches the whole schema"
