"""Word lists. Stopwords say nothing of a question's subject: they are grammar, courtesy, or about the chat itself.

In a language with no list, the common words are left out because they match too much.
"""

_ENGLISH = """
a about after again all also am an and any are aren as at be because been before being both but by can could couldn d
did didn do does doesn doing don down during each for from had hadn has hasn have haven having he her here hers herself
him himself his how i if in into is isn it its itself just let ll m me more most much my myself no nor not now of off
on once only or other our ours out over re s she should shouldn so some such t than that the their theirs them
themselves then there these they this those through to too until up us ve very was wasn we were weren what when where
which while who whom whose why will with would wouldn you your yours yourself
anything kind kinds many really something thing things
ahead alright bye continue cool fine go good got great hello hey hi nice ok okay perfect please proceed sounds sure
thank thanks thx yeah yep yes
ask asked clarify discuss discussed earlier elaborate explain mention mentioned remind said say tell told
"""
_SPANISH = """
al como cómo con cual cuál cuando cuándo de del donde dónde el él ella en es esa ese eso esta está este esto fue la las
le les lo los mi mí mis muy nos para pero por que qué quien quién se si sí su sus te tu tú tus un una y ya yo
adelante bien bueno continúa gracias hola muchas sigue vale
"""
_NEPALI = """
अनि कहाँ कहिले कसरी का कि किन की कुन के को छ छन् छु त तपाईं त्यो थिए थियो पनि म मा मेरो यो र लाई ले हो
धन्यवाद नमस्ते ठिक ठीक हजुर हुन्छ
"""
STOPWORDS = frozenset((_ENGLISH + _SPANISH + _NEPALI).split())

# These scripts are written without spaces, so their stopwords are cut out wherever they occur.
_CHINESE = "谢谢 謝謝 继续 繼續 你好 好的 什么 什麼 怎么 怎麼 的 了 是 吗 嗎 呢 吧 我 你 请 請"
_JAPANESE = "ありがとう ございます ございました ください お願いします 続けて はい ですか でしたか ました です ます"
_THAI = "ขอบคุณ สวัสดี ต่อไป อะไร ครับ ค่ะ"
UNSPACED_STOPWORDS = f"{_CHINESE} {_JAPANESE} {_THAI}".split()

_TIMES = """
ago last next recently today tomorrow tonight yesterday week weekend month year
monday tuesday wednesday thursday friday saturday sunday
anoche ayer hoy mañana pasado próximo semana
आज हिजो भोलि हप्ता महिना वर्ष
今天 昨天 明天 上周 下周 去年 明年 最近
"""
TIME_WORDS = _TIMES.split()

# These words point back at the question before: "Where did she buy it?"
_POINTING = "he her him his it its she that their them these they this those ella él eso esa ese त्यो"
POINTING_WORDS = frozenset(_POINTING.split())

# These words close a subject.
_CLOSING = "bye thank thanks thx gracias धन्यवाद 谢谢 謝謝 ありがとう ありがとうございます"
CLOSING_WORDS = frozenset(_CLOSING.split())

# A stemmer cannot lead from "What did I buy?" to "I bought", so English's irregular forms are listed after their word.
_IRREGULAR = """
become:became begin:began:begun break:broke:broken bring:brought build:built buy:bought catch:caught child:children
choose:chose:chosen come:came dig:dug draw:drew:drawn drink:drank:drunk drive:drove:driven eat:ate:eaten
fall:fell:fallen feed:fed feel:felt fight:fought find:found fly:flew:flown foot:feet forget:forgot:forgotten
freeze:froze:frozen give:gave:given grow:grew:grown hang:hung hear:heard hide:hid:hidden hold:held keep:kept
know:knew:known lead:led learn:learnt lend:lent lose:lost make:made man:men mean:meant meet:met mouse:mice pay:paid
ride:rode:ridden run:ran see:saw:seen sell:sold send:sent shoot:shot sing:sang:sung sit:sat sleep:slept
speak:spoke:spoken spend:spent stand:stood steal:stole:stolen swim:swam take:took:taken teach:taught think:thought
throw:threw:thrown tooth:teeth understand:understood wake:woke wear:wore:worn woman:women write:wrote:written
"""
PLAIN_FORMS = {form: word for word, *forms in (row.split(":") for row in _IRREGULAR.split()) for form in forms}
