"""What the verb in a tool's name or description says about its effect."""

import re
from functools import lru_cache

from context_time_machine.analysis.language.lexicon import word_set
from context_time_machine.analysis.language.tokens import as_phrase, words_in_name

_READS = word_set(
    """get read list search find lookup look fetch query retrieve view show describe inspect check verify
    validate count calculate calc compute estimate compare convert parse analyze analyse summarize summarise
    translate grep glob ls cat browse scroll peek preview explain wait sleep poll ping evaluate extract locate
    determine detect classify recall screenshot is has can
    obtener buscar consultar leer listar calcular verificar obter ler pesquisar chercher rechercher lire
    obtenir lister consulter calculer vérifier suche suchen lese lesen hole holen abrufen abfragen anzeigen
    prüfen pruefen berechnen finde finden cerca leggi ottieni"""
)
# These are never nouns, so they count at the end of a name too, as in `search_replace`.
_ALWAYS_WRITES = word_set("create delete remove replace add append insert upsert modify destroy erase")
_WRITES = _ALWAYS_WRITES | word_set(
    """write update set put patch edit save send submit cancel apply move rename upload publish deploy install
    uninstall approve reject deny assign unassign revoke grant enable disable activate deactivate suspend
    resume restart reboot reset restore kill terminate pay buy sell reserve reschedule register unregister
    subscribe unsubscribe notify escalate mark toggle turn unlock unblock withdraw overwrite purge wipe
    truncate revert rollback migrate provision enroll renew adjust attach detach accept decline mkdir rm mv cp
    remember forget prescribe redeem reimburse waive
    crear eliminar borrar actualizar enviar cancelar guardar reservar pagar modificar agregar reembolsar
    criar excluir atualizar salvar créer creer supprimer modifier envoyer annuler enregistrer réserver
    reserver payer ajouter rembourser erstelle erstellen lösche löschen loeschen ändern aendern aktualisieren
    sende senden stornieren storniere speichern buche buchen bezahlen erstatten erstatte
    auslösen ausloesen ausstellen überweisen ueberweisen crea elimina aggiorna invia
    annulla prenota"""
)
# These are often nouns, as in `order_status`, or as often harmless.
_MAY_WRITE = word_set(
    """book order refund transfer issue request post email mail message reply forward charge schedule commit
    push merge change exchange return place make purchase ship store record log file drop clear close start
    stop lock block ban invite archive copy upgrade downgrade deposit credit debit process confirm dispatch
    scale release tag label comment share link sync import flag freeze hold sign trigger launch refuel
    increase decrease raise extend switch rotate handoff checkout click press type fill
    complete finalize"""
)
_INFORMATION = word_set(
    """status info information details detail history policy policies summary stats statistics balance price
    prices availability eligibility options exists weather forecast calculator reader viewer finder"""
)
_THOUGHTS = word_set("think thinking thought thoughts reflect reflection scratchpad")
_NOTES = word_set("note notes notiz nota memo todo todos bookmark memory")
# With one of these, a note is a document of the business, as a credit note is.
_DOCUMENTS = word_set("credit debit delivery release promissory")
_DESTROYS = word_set("delete remove destroy erase purge wipe terminate truncate")
_MAY_DESTROY = word_set("close drop clear kill revoke rm rmdir shred")
# Doing one of these twice goes two steps further.
_STEPWISE = word_set("click press type move turn toggle next increase decrease")
_GIVING = word_set("return provide give display tell report")
_UNSPACED = re.compile(
    "(查询|获取|搜索|查找|查看|读取|计算|検索|取得|照会)"
    "|创建|删除|更新|修改|发送|取消|预订|支付|退款|写入|保存|添加|作成|削除|送信|変更|登録"
)
_OPENING_WORDS = 6


def is_for_thinking(name: str) -> bool:
    words = words_in_name(name)
    is_thinking = any(word in _THOUGHTS or word.endswith("thinking") for word in words)
    return is_thinking and _WRITES.isdisjoint(words)


def is_for_notes(name: str) -> bool:
    words = words_in_name(name)
    return not _NOTES.isdisjoint(words) and (_DOCUMENTS | _DESTROYS).isdisjoint(words)


def name_destroys(name: str) -> bool | None:
    """None if its verb is as often routine, as in `close_ticket`."""
    words = words_in_name(name)
    return True if not _DESTROYS.isdisjoint(words) else False if _MAY_DESTROY.isdisjoint(words) else None


def is_stepwise(name: str) -> bool:
    return not _STEPWISE.isdisjoint(words_in_name(name))


def name_creates(name: str) -> bool:
    return not {"create", "add", "new", "bump", "tag", "release", "publish"}.isdisjoint(words_in_name(name))


@lru_cache(maxsize=1024)
def name_writes(name: str) -> bool | None:
    """None if the name has no verb that settles it."""
    words = words_in_name(name)
    joined = as_phrase(words)
    if not _ALWAYS_WRITES.isdisjoint(words[-1:]) or re.match(" check (in|out) (?!stock|of)", joined):
        return True
    if not _WRITES.isdisjoint(re.findall(r" (?:and|or) (\w+)", joined)):
        return True
    if words[1:2] == ["and"] and not _MAY_WRITE.isdisjoint(words[2:3]):
        return True
    first = next((word for word in words if word in _READS or word in _WRITES), None)
    return first in _WRITES if first else _unspaced_writes(name)


@lru_cache(maxsize=1024)
def name_may_write(name: str) -> bool | None:
    """A weaker sign, for a name that `name_writes` and the description leave open."""
    words = words_in_name(name)
    if not _INFORMATION.isdisjoint(words[-1:]) and words[0] not in ("change", "record", "log", "clear"):
        return False
    return None if _MAY_WRITE.isdisjoint(words[:1] + words[1:][-1:]) else True


@lru_cache(maxsize=1024)
def description_writes(description: str) -> bool | None:
    """By the verb that it opens with, as in "Cancels an order" or "Use this to cancel an order"."""
    text = description[:400].lower()
    if re.search(r"\bread-only\b|\bno side.effects\b", text):
        return False
    if re.search(r"\bcannot be undone\b|\birreversibl", text):
        return True
    words = re.findall(r"[^\W\d_]+", text.partition(". ")[0])[:_OPENING_WORDS]
    for at, word in enumerate(words):
        if (
            at
            and words[at - 1] not in ("to", "tool", "function", "will")
            and not words[at - 1].endswith("ly")
        ):
            continue
        forms = {word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)}
        if forms & _GIVING:
            # "Return an item" is a shop's tool, and "Returns the price" is not.
            return False if word != "return" or words[at + 1 : at + 2] == ["the"] else None
        if forms & (_READS - {"is", "has", "can"}):
            return False
        if forms & _WRITES or forms & (_MAY_WRITE - {"make", "process", "request", "file", "type"}):
            return True
    return _unspaced_writes(text[:40])


def _unspaced_writes(text: str) -> bool | None:
    found = _UNSPACED.search(text)
    return None if found is None else not found[1]
