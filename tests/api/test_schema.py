import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.api.serving import AUTHORISED
from tests.patience import PATIENCE

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def fuzz(operation, mode, statuses):
    def call(case):
        # Its default of 10 s would time the server, whose first download imports the ONNX converter.
        statuses.add(case.call_and_validate(headers=AUTHORISED, checks=CHECKS, timeout=PATIENCE).status_code)

    @given(operation.as_strategy(generation_mode=mode))
    @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def send(case):
        call(case)
        if "task" in (case.path_parameters or {}):  # random numbers seldom name a task that exists
            case.path_parameters["task"] = 1
            call(case)

    send()


def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(api):
    schema, statuses = schemathesis.openapi.from_url(f"{api.url}/openapi.json"), set()
    for result in schema.exclude(path="/v1/events").get_all_operations():  # a stream never ends
        operation = result.ok()
        takes_input = operation.path_parameters or operation.query or operation.body
        for mode in list(GenerationMode) if takes_input else [GenerationMode.POSITIVE]:
            fuzz(operation, mode, statuses)
    assert {200, 404, 409, 422} <= statuses
