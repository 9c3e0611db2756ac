"""The English that matching relies on. In other languages only shared words, numbers and ids count."""


def _listed(text: str) -> list[str]:
    return text.split()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _groups(text: str) -> list[list[str]]:
    return [group.split() for group in text.split(",")]


SELF = _words("i me my mine myself")
FIRST_PERSON = SELF | _words("we us our ours")
SECOND_PERSON = _words("you your yours yourself")
THIRD_PERSON = _words("he him his himself she her hers herself they them their theirs themselves")
PRONOUNS = FIRST_PERSON | SECOND_PERSON | THIRD_PERSON
# Leaving one of these out, or swapping it for another, changes nothing that was said.
PLEASANTRIES = _words(
    "a an the hi hello hey please thanks thank kindly sure certainly okay ok well oh um so just really very "
    "actually am is are be do does it that this there here would"
)
FUNCTION_WORDS = (
    PLEASANTRIES
    | PRONOUNS
    | _words(
        "its itself these those "
        "who whom whose which what when where why how whether was were been being has have had having did "
        "doing will shall should can could may might must of to in on at by for with from as into onto about "
        "up down out off through per via than then and or but if because since while although though unless "
        "until also too even still yet already now ever any some each every such own other both either "
        "get got gets getting go goes going went gone let yes yeah wow"
    )
)
# What a summariser adds when it reports a message.
REPORTING = _words(
    "user users customer client agent assistant said say says saying mentioned mentions stated states told "
    "tells noted notes explained explains shared shares expressed expresses described describes indicated "
    "informed according recently currently finally"
)
CONJUNCTIONS = _words(
    "but because since although though however while whereas so if unless and instead until"
)
NEGATORS = _words("not no never none neither nor nothing nobody nowhere without cannot non")
# Each denies what follows it, or what it is said of.
DENIALS = _words(
    "unable quit refuse decline deny reject forbid prohibit disallow ban impossible unavailable ineligible"
)
# These may restate a denial, but do not prove one.
NEGATIVES = _words(
    "false null 0 free lack forget avoid fail stop against skip unsure missing dislike hate same only instead"
)
INTENTIONS = _words(
    "plan plans planning planned will todo next pending remaining need needs needed intend intends going "
    "should want wants wanted ask asks asked requested task goal objective"
)
# A fact with one of these can be borne out by a question.
ASKING = _words(
    "ask want whether offer propose suggest invite wonder curious interested question inquire hope like"
)
COMPLETIONS = _words("done complete completed finished succeeded success successful successfully already")

# After a negator these pass the denial on to the next word.
LIGHT_VERBS = _words("want need able allow like use think longer more provide give make take")

MONTHS = _listed("january february march april may june july august september october november december")
WEEKDAYS = _words("monday tuesday wednesday thursday friday saturday sunday")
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
# Within a group, each word excludes the others.
ALTERNATIVES = _groups(
    "over under, over within, before after, more less, more fewer, most least, "
    "maximum minimum, max min, higher lower, "
    "high low, increase decrease, increase reduce, upgrade downgrade, add remove, include exclude, "
    "enable disable, allow forbid, allow block, approve reject, approve deny, accept reject, accept decline, "
    "pass fail, succeed fail, success failure, true false, open close, start finish, win lose, buy sell, "
    "love hate, keep lose, keep remove, confirm cancel, same different, early late, earlier later, "
    "earliest latest, first last, big small, long short, cheap expensive, fast slow, old new, older younger, "
    "good bad, better worse, easy hard, easy difficult, public private, required optional, "
    "always sometimes, inside outside, ascending descending, left right, north south east west, "
    "morning afternoon evening night, spring summer autumn winter, "
    "second minute hour day week month year, kb mb gb tb, dollar euro pound yen, "
    "red orange yellow green blue purple pink brown black white grey, silver gold platinum bronze, "
    "economy business, window aisle, staging production, mother father sister brother aunt uncle cousin, "
    "grandmother grandfather, son daughter, husband wife, niece nephew, cat dog"
)
NEGATING_PREFIXES = ("un", "dis", "non", "in", "im", "il", "ir")
