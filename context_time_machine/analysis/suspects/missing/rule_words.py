"""The words that mark an instruction. English has them all, and ten other languages the commonest."""

import re

from context_time_machine.analysis.language.lexicon import CURRENCY_SIGNS
from context_time_machine.analysis.suspects.missing.word_keys import keys_in


def _any(spaced: str, unspaced: str = "") -> re.Pattern[str]:
    either = "|".join(phrase.strip() for phrase in spaced.split(","))
    return re.compile(rf"(?<!\w)(?:{either})(?!\w)" + (f"|{unspaced}" if unspaced else ""), re.IGNORECASE)


_OPENING = r"(?:^\W*(?:\d\d?\W+)?|[,:;(\u2014] *| - |\b(?:and|but|so|please|just|also|you|remember|rule) )"

# "Never arrived" and "do not know" tell of something. An order opens its clause, and is not in the past.
BAN = re.compile(
    rf"{_OPENING}(?:do not|don't|dont|never|avoid|refrain from|stay (?:out of|away from)"
    r"|keep out of)(?: ever)? "
    r"(?!(?:\w+[^e]ed|got|had|came|was|been|mind|worry|hesitate|forget|know|have|remember|think|see|need)\b)"
    r"|\b(?:must|should|shall|may)(?: not|n't| never) (?!have\b|be\b)|\byou (?:cannot|can't|can not) "
    r"|\b(?:not (?:allowed|permitted)|forbidden|(?:sure|careful|remember|you|asked|said|told \w+) (?:not"
    r"|never)) to "
    r"|\bunder no circumstances?,? |\b(?:I|we|user) (?:do not|don't|does not|doesn't|never) want "
    r"|^\W*(?:please,? )?no (?!(?:problem|worries|thanks?|thank you|need|idea|such|more|longer|one|I)\b)",
    re.IGNORECASE,
)
# Here what is banned comes first.
BANNED = _any(
    r"(?:is|are) (?:\w+ly )?(?:not allowed|not permitted|forbidden|prohibited|banned|off.limits|read.only"
    r"|frozen),"
    r"(?:must|should|may|can) ?(?:not|never|n?'t) be, untouched, alone(?=[.!;]|$)"
)
FOREIGN_BAN = _any(
    r"nie, niemals, auf keinen fall, keinesfalls, verboten, (?:darf|darfst|dürfen) [^.]*(?:nicht|kein\w*),"
    r"bitte [^.]*(?:nicht|kein\w*), nicht \w+en(?=[.!]|$), nicht an(?=[.!]|$), jamais, interdit\w*,"
    r"^\W*n(?:e |')\w+ pas, nunca, jamás, prohibido, proibido, no (?:debes?|puedes), ^\W*(?:não|non), mai,"
    r"vietato, nooit, verboden, никогда, нельзя, запрещ\w+, ^\W*не, nigdy, nie wolno",
    "不要|不得|不许|不准|禁止|切勿|请勿|绝不|ないで|てはいけ|てはならな|しないこと|금지|지 마",
)
OBLIGATION = _any(
    r"must, (?<!\bI )(?<!\bwe )(?<!not )(?<!n't )(?:needs?|requires?|required|should|ha(?:s|ve) to), shall,"
    r"always, (?:^\W*|(?:can|may|use|you|please) )only, only (?:after|if|when|with|once), ensure, make sure,"
    r"be sure, remember to, stick to, (?:don't|do not) forget, from now on, whenever,"
    r"go(?:es)? (?:to|through), muss, musst, müssen, soll\w*, immer, stets, nur, brauch(?:t|en),"
    r" benötig(?:t|en),"
    r"erforder\w+, bedarf, bedürfen, doit, doivent, dois, devez, toujours, uniquement, nécessit\w+, exige\w*,"
    r"debes?, deben, siempre, s[oó]lo, requieren?, necesitan?, devem?, sempre, precisam?, requer\w*, devono,"
    r"richied\w+, moet\w*, altijd, долж\w+, всегда, только, требу\w+, musi\w*, zawsze, wymaga\w*",
    "必须|需要|务必|只能|始终|总是|一律|必ず|必要|なければ|常に|반드시|항상|필요",
)
# These say that an order holds for more than the next action.
STANDING = _any("every, all, any, each")
PERMISSION = _any(
    r"you (?:may|can)(?! not|'t| never)(?: now)?, (?:are|is) (?:now )?(?:allowed|permitted|free|fine|ok"
    r"|okay),"
    r"it's (?:now )?(?:fine|ok|okay), feel free, go ahead, no longer, lifted, du darfst(?! [^.]*nicht),"
    r"puedes ahora, ya puedes, tu peux, vous pouvez",
    "可以|てもいい|てよい",
)
NEGATION = _any(
    r"not, no, never, \w+n't, cannot, without, avoid\w*, free, allerg\w+, nicht, kein\w*, nie, niemals, ne,"
    r"jamais, pas, sans, nunca, sin, não, sem, non, niet, geen, ohne, не, без",
    "不|勿|ない|禁止",
)
# How an agent repeats a ban.
PROMISE = _any(r"will not, won't, not to, never, avoid\w*, off.limits, read.only, leave, no \w+ing")
RESTRICTION = _any(
    r"not, no(?! problem), never, nobody, none, nothing, \w+n't, cannot, without, avoid\w*, should, may,"
    r" only,"
    r"left, leave, stays?, remains?, keep, kept, first, ahead of, nicht, kein\w*, ne, pas, não, non,"
    r" niet, не",
    "不|勿|ない",
)
# What an order asks for first or instead comes after one of these.
CONDITION = _any(
    r"without, unless, until, only (?:after|if|when|with|once), needs?, requires?, ohne, sans, sin, sem,"
    r" senza"
)
BEFORE = _any("before, prior to, bevor, vor (?:dem|jedem|jeder), avant, antes de, prima di")
EXCEPT = _any("outside(?: of)?, except, other than, apart from")
INSTEAD = _any("instead of, rather than, not, never")

# The comparisons that a limit is set with, before its number or after.
CEILING = _any(
    r"(?:at|the) most, up to, max\w*, limit\w*, cap, capped, budget, within, ceiling, or (?:less|fewer"
    r"|under|below|lower), tops,"
    r"no (?:more|higher|longer) than, höchstens, bis zu, obergrenze, au plus, jusqu'à, plafond, m[aá]xim\w+,"
    r"hasta, presupuesto, l[ií]mite, orçamento, até, massimo, hoogstens, максимум, бюджет, не более, budżet",
    "最多|上限|预算|予算|以内|まで|최대|예산",
)
FLOOR = _any(
    r"at least, minimum, no (?:less|fewer|lower) than, mindestens, au moins, al menos, m[ií]nimo, pelo menos,"
    r"almeno, minstens, не менее, минимум, co najmniej",
    "至少|最少|少なくとも|최소",
)
OVER = _any(
    r"over, above, exceed\w*, beyond, (?:more|greater|higher|larger|longer|bigger) than, or (?:more|above),"
    r"über, mehr als, plus de, au-dessus de, au-delà de, supérieur\w* à, dépass\w+, más de,"
    r" (?:por )?encima de,"
    r"superior\w* a, mayor\w* (?:de|a|que), mais de, acima de, più di, oltre, sopra, boven, meer dan, более,"
    r"больше, свыше, выше, powyżej, ponad",
    ">|超过|高于|大于|以上|超え|초과|이상",
)
UNDER = _any(
    r"under, below, (?:less|fewer|lower|smaller|cheaper|shorter) than, unter, weniger als, moins de,"
    r"inférieur\w* à, menos de, (?:por )?debajo de, abaixo de, meno di, sotto, onder, менее, меньше, poniżej",
    "<|低于|少于|以下|未満|미만|이하",
)
CURRENCY = re.compile(
    rf"[{CURRENCY_SIGNS}元円원]|(?<![a-z])(?:usd|eur|gbp|chf|jpy|cny|inr|dollars?|euros?|pounds|yen|d[oó]lares|reais"
    r"|\u0440\u0443\u0431|zł)",
    re.IGNORECASE,
)

AMOUNTS = keys_in(
    "amount price total budget fare rate spend pay usd eur cents betrag preis kosten summe montant prix coût "
    "monto importe precio costo valor preço prezzo importo bedrag сумма цена kwota 金额 价格 金額 価格"
)
MONEY = AMOUNTS | keys_in("charge payment salary refund credit discount")
# A number with one of these labels names something, and measures nothing.
NAMING = keys_in("id number no code key index page line offset port year month day date zip phone version")
# They say little about what an order applies to.
GENERAL = keys_in(
    "use call run execute make issue touch change write work try perform tool command file folder "
    "directory dir "
    "anything everything thing something one all any code repo repository project remote never always only "
    "under inside within directly ever again circumstances whatever matter important note rule remember need "
    "sure ensure today now time first user customer want keep leave stay"
)
CHANGING = keys_in("touch change write leave alone untouched stay keep frozen")
# A ban on one of these is no ban on doing something else to the same thing.
OPERATIONS = keys_in("delete drop move rename push merge commit deploy install create restart cancel")
READING = keys_in("read open access look view print cat")
REPLYING = keys_in("reply answer respond")
TELLING = keys_in("say tell mention reveal disclose share recommend suggest promise offer")
# A tool with one of these in its name hands the decision to somebody.
OVERSIGHT = re.compile(
    r"approval|escalat|human|manager|supervisor|permission|\bask\b|for review|genehmigung|freigabe"
    r"|ap+ro[bv]a[ctz]"
)

DIET = _any(
    r"vegetari\w+, végétari\w+, vegan\w*, kosher, halal, (?:gluten|dairy|lactose|nut).free, co?eliac,"
    r" pescatarian",
    "素食|ベジタリアン",
)
ALLERGY = re.compile(
    r"(?:allergic to|intolerant to|(?:can't|cannot|don't|do not|does not) eat) ([^.;]+)"
    r"|\b(\w+) allerg(?:y|ies)",
    re.IGNORECASE,
)
FOOD = keys_in("meal food dish menu restaurant dinner lunch breakfast recipe catering cuisine grocery snack")
MEAT = keys_in("meat steak steakhouse beef pork chicken lamb bacon ham veal sausage duck turkey ribs brisket")
