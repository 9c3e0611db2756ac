"""Which server the judge's calls go to, in which API, and with which key."""

import os
from dataclasses import replace
from itertools import chain

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import base_url_of
from context_time_machine.providers.vendor import Vendor
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.destination import Destination, is_official
from context_time_machine.replay.experiments.judge.options import JudgeOptions
from context_time_machine.replay.fork.connection import Target, choose_target
from context_time_machine.replay.fork.resending import api_for
from context_time_machine.replay.launch import demo_model as stand_in
from context_time_machine.replay.options import RouteOptions


def judge_target(
    session: Session, options: JudgeOptions, route: RouteOptions, confirm: Confirm | None
) -> Target:
    """`route` is what the command was told about the agent's model."""
    route.destination.check()
    turn = _nearest_step(session, options.model)
    recorded = session.record.request_event(turn.turn_number)
    # An import has no server, the demo's has ended, and only a cloud's own client can sign for it.
    recorded_base = None if turn.model_id == stand_in.MODEL else base_url_of(recorded.url)
    api, base_url = _server(options, route, turn, recorded_base)
    is_shared = address_of(base_url or recorded_base) == _address_meant_by(
        route, session, turn, recorded_base
    )
    shared = route.destination if is_shared else Destination()
    own = Destination(base_url, options.api_key_env or shared.api_key_env, shared.headers)
    try:
        own.check()
        target = choose_target(recorded, api, options.model, own, confirm)
    except BadInput as error:
        hint = error.hint and error.hint.replace("--api", "--judge-api").replace("--base", "--judge-base")
        raise BadInput(f"for the judge, {error.problem}", hint=hint) from None
    # The features that the agent's headers turn on are not the judge's.
    return replace(target, headers=own.headers)


def _nearest_step(session: Session, model: str) -> Turn:
    """One that called the same model, or else one of the same maker, or else the first."""
    first = session.turns[0] if session.turns else session.turn(1)
    maker = _maker_of(model)
    same = (turn for turn in session.turns if turn.model_id == model)
    alike = (turn for turn in session.turns if maker and maker is _maker_of(turn.model_id))
    return next(chain(same, alike), first)


def _server(
    options: JudgeOptions, route: RouteOptions, turn: Turn, recorded_base: str | None
) -> tuple[str, str | None]:
    """The API and the base URL, which is None for the server that the step went to."""
    maker, provider = _maker_of(options.model), route.provider
    if options.base_url or options.provider:
        named = _vendor_at(options.base_url or "") or maker
        # The first family is the one that most servers speak.
        api = api_for(options.provider or _name(named), next(iter(FAMILIES)), None)
        return api, options.base_url or FAMILIES[api].vendor.usual_base_url()
    if route.base_url and not _lacks(route.base_url, maker):
        named = _vendor_at(route.base_url) or (None if recorded_base else maker)
        return api_for(provider or _name(named), turn.api, None), route.base_url
    recorded_vendor = FAMILIES[turn.api].vendor
    told = FAMILIES[api_for(provider, turn.api, None)].vendor if provider else None
    if told and _lacks(told.usual_base_url(), maker):
        provider = told = None
    # A server that has answered for this maker's models is where this user gets them.
    has_the_model = not maker or maker is _maker_of(turn.model_id)
    candidates = [told] if told else [maker] if maker else [recorded_vendor, *FAMILIES.vendors]
    vendor = next((one for one in candidates if os.environ.get(one.base_url_variable)), None)
    if not vendor and recorded_base and (told is recorded_vendor if told else has_the_model):
        return api_for(provider, turn.api, None), None
    if not (vendor := vendor or told or maker):
        raise BadInput(
            f"neither the name {options.model} nor the record tells which server has the judge",
            hint="give --judge-base-url URL, or --judge-provider NAME",
        )
    return api_for(provider or vendor.name, turn.api, None), vendor.usual_base_url()


def _address_meant_by(
    route: RouteOptions, session: Session, turn: Turn, recorded_base: str | None
) -> str | None:
    """The server that the command's own key and headers are for. None if the step or --model decides that."""
    if route.base_url:
        return address_of(route.base_url)
    urls = {session.record.request_event(other.turn_number).url for other in session.turns}
    if len(set(map(address_of, urls))) > 1:
        return None
    if route.provider:
        vendor = FAMILIES[api_for(route.provider, turn.api, None)].vendor
        return address_of((vendor is FAMILIES[turn.api].vendor and recorded_base) or vendor.usual_base_url())
    return address_of(recorded_base) if recorded_base and not is_official(recorded_base) else None


def _maker_of(model: str | None) -> Vendor | None:
    return next((vendor for vendor in FAMILIES.vendors if vendor.serves(model or "")), None)


def _name(vendor: Vendor | None) -> str | None:
    return vendor.name if vendor else None


def _vendor_at(url: str) -> Vendor | None:
    return next((one for one in FAMILIES.vendors if address_of(url) == address_of(one.official_url)), None)


def _lacks(url: str, maker: Vendor | None) -> bool:
    """The vendors' own servers have only their own models. A gateway may have any."""
    return maker is not None and _vendor_at(url) not in (None, maker)
