"""The English that matching relies on. In other languages only shared words, numbers and ids count."""


def _listed(text: str) -> list[str]:
    return text.split()


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _groups(text: str) -> list[list[str]]:
    return [group.split() for group in text.split(",")]


SELF = word_set("i me my mine myself")
FIRST_PERSON = SELF | word_set("we us our ours")
SECOND_PERSON = word_set("you your yours yourself")
THIRD_PERSON = word_set("he him his himself she her hers herself they them their theirs themselves")
PRONOUNS = FIRST_PERSON | SECOND_PERSON | THIRD_PERSON
# Leaving one of these out, or swapping it for another, changes nothing that was said.
PLEASANTRIES = word_set(
    "a an the hi hello hey please thanks thank kindly sure certainly okay ok well oh um so just really very "
    "actually am is are be do does it that this there here would"
)
FUNCTION_WORDS = (
    PLEASANTRIES
    | PRONOUNS
    | word_set(
        "its itself these those "
        "who whom whose which what when where why how whether was were been being has have had having did "
        "doing will shall should can could may might must of to in on at by for with from as into onto about "
        "up down out off through per via than then and or but if because since while although though unless "
        "until also too even still yet already now ever any some each every such own other both either "
        "get got gets getting go goes going went gone let yes yeah wow"
    )
)
# What a summariser adds when it reports a message.
REPORTING = word_set(
    "user users customer client agent assistant said say says saying mentioned mentions stated states told "
    "tells noted notes explained explains shared shares expressed expresses described describes indicated "
    "informed according recently currently finally"
)
NEGATORS = word_set("not no never none neither nor nothing nobody nowhere without cannot non")
# With one of these, and the model's agreement, a passage only plans or supposes what it says.
HEDGES = word_set(
    "plan plans planning will todo pending remaining steps intend intends should could would might maybe "
    "perhaps if whether once task goal propose proposal proposed suggest suggested consider considering "
    "suppose supposing assume imagine pretend hypothetical draft idea future hope may"
)
# A fact with one of these can be borne out by a question.
WISHES = word_set(
    "ask want need whether offer propose suggest invite wonder interested hope like prefer plan intend"
)
# Common in other languages that share its alphabet, and not in English.
FOREIGN_WORDS = word_set(
    "der das und ist nicht eine einen keine von mit auf wird les des est une pas pour avec dans du le ne sur "
    "el los las que una por del de la para uma il di che della gli het een niet geen och att inte "
    "det ikke nie jest yang tidak bir"
)

CURRENCY_SIGNS = "$€£¥₹₽₩"
MONTHS = _listed("january february march april may june july august september october november december")
WEEKDAYS = word_set("monday tuesday wednesday thursday friday saturday sunday")
_UNITS = _listed(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = _listed("twenty thirty forty fifty sixty seventy eighty ninety")
_ORDINALS = _listed("first second third fourth fifth sixth seventh eighth ninth tenth")
CARDINALS = {word: at for at, word in enumerate(_UNITS)} | {word: 10 * at for at, word in enumerate(_TENS, 2)}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
# Ordinary words that can also stand for a number.
IMPLIED_NUMBERS = {word: at for at, word in enumerate(_ORDINALS, 1)}
IMPLIED_NUMBERS |= {"one": 1, "single": 1, "both": 2, "twice": 2, "couple": 2, "decade": 10, "dozen": 12}

# The stemmer does not know these.
IRREGULAR_PAST = dict(
    _groups(
        "ate eat, became become, began begin, begun begin, bought buy, broke break, broken break, "
        "brought bring, built build, came come, caught catch, chose choose, chosen choose, drew draw, "
        "driven drive, drove drive, fell fall, felt feel, flew fly, flown fly, forbidden forbid, "
        "forgot forget, forgotten forget, found find, gave give, given give, grew grow, heard hear, "
        "held hold, kept keep, knew know, known know, led lead, lost lose, made make, met meet, paid pay, "
        "ran run, rode ride, sang sing, saw see, seen see, sent send, shown show, slept sleep, sold sell, "
        "spent spend, spoke speak, swam swim, taken take, taught teach, thought think, threw throw, "
        "took take, won win, wore wear, written write, wrote write"
    )
)
SYNONYMS = _groups(
    "want wish desire, need require, over above exceed, under below, buy purchase, start begin, "
    "finish complete done, change modify alter update edit, delete remove, fix repair, "
    "allow permit, choose select pick, love enjoy adore, help assist, move relocate, big large huge, "
    "small little tiny, cheap inexpensive, price cost amount fee, "
    "bag baggage luggage, mother mom mum, father dad, child children kid, "
    "grandmother grandma, grandfather grandpa, photo picture pic photograph, movie film, id identifier, "
    "booking reservation, remember recall, ask request, show display, error exception, dollar usd, "
    "supervisor manager, approve approval authorise authorize, allergy allergic, "
    "bicycle bike, taxi cab, afraid scared, teach instruct, job career"
)
