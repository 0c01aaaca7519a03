"""The words by which people set a rule, state a lasting need or fact, or take one back, in each language.

This file is only data. `ranking` finds the cues and weighs them. To add a language, add its row.

Cues are separated by commas, and case and apostrophes do not matter. `a/b` stands for either word, and `_` joins the
words of one such choice. `^` is the start or the end of a clause. In scripts that put no space between words, and in
Korean, a cue may stand anywhere in a word. All rows apply to every message, so a cue must not be a common word of
another language.
"""

from typing import NamedTuple


class Cues(NamedTuple):
    scope: str  # The wish reaches beyond this request.
    order: str  # The assistant is told what to do, or what not to do.
    condition: str
    need: str  # The user tells of a like, a need or a lasting fact.
    change: str  # Something that was said before no longer holds.
    acknowledgement: str  # An answer that opens so follows a rule or a correction.
    hint: str = ""  # These are common in small talk too, so they count for little.
    hint_of_change: str = ""
    lead_in: str = ""  # A clause may open with one of these words, ahead of its cue.
    filler: str = ""  # These words are passed over.
    leaning: str = ""  # A sentence that opens so cannot be understood without the one before it.
    conclusion: str = ""  # With these, the assistant says what it has found out.
    doubt: str = ""  # With these, it only guesses or plans.


ENGLISH = Cues(
    scope="""
        from now/here/today on/onward/onwards, from this point, going/moving forward, henceforth, in future,
        in the future ^, for future reference, for the rest of this/our/the, until i say/tell, until further notice,
        throughout this/our, at all times, by default, as a rule, ground/house/standing/golden/one/new rule/rules,
        my rule/rules, my/your only rule,
        every/each/all/any answer/answers/reply/replies/response/responses/message/messages,
        all/each/any your/of_your/future, your answers/replies/responses/explanations/suggestions/recommendations,
        keep/make/write/want answers/replies/responses/explanations, every/each time you/i, ^ always, and always,
        you should/must/can/to always/never, should/must always/never, to always, ^ never, and never,
        under no circumstances, no matter what, without exception, no exceptions, ^ remember that/this/i/my/to/^,
        keep/bear in mind, keep/bear that/this in mind, for the record, for your information, ^ fyi, ^ note that/^,
        you should know, dont ever, do not ever, in this/our chat/conversation/project/repo/codebase,
        for this/our chat/conversation/project/repo/codebase, ^ you are/re a/an/my/now, ^ youre a/an/my/now,
        ^ act/behave as/like, ^ pretend, stay in character, break character, lets play, ^ call/address me, refer to me,
        off limits, you ought to know, each/every time, in everything, on everything, refer to it/the/us, everywhere ^,
        every code/recipe/example/suggestion, after/before each/every
    """,
    order="""
        ^ dont/do_not, and dont/do_not use/add/include/give/suggest, ^ avoid/refrain/omit/skip/exclude/assume/stick,
        ^ only use/give/suggest/recommend/answer/reply/show/write, ^ make sure, ^ be sure, ^ ensure, ^ use/prefer,
        ^ answer/reply/respond/speak/talk in/with/to/only/using/like/as/briefly, ^ keep it/things/the/my/every/all/them,
        ^ be brief/concise/blunt/direct/honest/formal/gentle/terse, ^ include/cite/format/sign/spell/treat/default,
        ^ end/start/begin/finish every/each/all/with/your, ^ ask/check me/before/with/first, ^ leave, ^ ask me,
        ^ translate, should/must only,
        ^ no emoji/emojis/jokes/bullet/bullets/markdown/spoilers/jargon/comments/swearing/preamble/need,
        you shouldnt/cannot, you must answer/reply/use/keep/ask/write, you should/may/are not, must not/stay/go/use,
        should/must be given/written/shown/formatted/in/kept/under/listed/short, mustnt, i want/need/expect you to,
        id like you to, not allowed, is/are forbidden/banned/prohibited/mandatory/required, without asking,
        without my permission/approval, all my/our, in all, i dont/do_not want you,
        ^ write/quote/round/explain/give/put all/every/everything/things/prices/dates/in/only/my,
        ^ show/list/correct/talk all/every/everything/prices/dates/in/only/my, ^ target, ^ be brutally/more/less,
        no emoji/emojis, ^ all/every/no/nothing code/measurements/prices/dates/times/that, should/must follow,
        to/for/next_to every, ^ ship/send/style/log/deploy/add everything/only/with/all, ^ nothing that/with, at most,
        hard cap/limit, characters/words/lines max
    """,
    condition="""
        whenever, when/if/anytime/any_time i ask/say/mention/request/send/paste/give/share/type/write,
        when/if/before/after you answer/write/give/suggest/recommend/explain/show/use/make/mention/run/edit/change,
        if youre/you_are unsure/not, if you dont/do_not, when suggesting/recommending/writing/explaining/giving,
        unless i, only if/when
    """,
    need="""
        i/we prefer/dislike/hate/detest/despise/loathe/avoid/refuse,
        i/we insist/require/value/prioritize/prioritise/favor, i/we favour/boycott/oppose/distrust,
        id/i_would/wed/we_would prefer/rather, i/we only/exclusively/never,
        i/we cant/cannot/can_not eat/drink/stand/have/tolerate/use/afford/handle/walk/see/hear/read/do/take/bear/drive,
        i/we wont/will_not, i/we can/will only, im/i_am only, im/i_am not interested/into/comfortable/fond/keen/willing,
        interest/appeal to_me/me, not a fan, no interest in, aversion, averse, preference, allergic, allergy, allergies,
        intolerant, intolerance, phobia, fear of, im/i_am afraid/scared/terrified of, sensitive/sensitivity to,
        prone to, im/i_am unable, im/i_am/we_are opposed/against/committed/uncomfortable, i suffer, diagnosed with,
        i struggle with, vegan, vegetarian, pescatarian, halal, kosher, celiac, coeliac, diabetic, diabetes,
        gluten/dairy/nut free, pregnant, wheelchair, colorblind, colourblind, color/colour blind, dyslexic, dyslexia,
        adhd, autistic, asthma, screen reader, hard of hearing, im/i_am deaf/blind/sober/retired/left_handed/a_beginner,
        migraines, i/we follow/adhere/stick a/to, strict, strictly, i learn/work/study/focus best/better,
        works best for me,
        my name/address/birthday/budget/pronouns/timezone/time_zone/email/number/deadline/limit is/are, i go by,
        my card/phone/account/order/passport number, i/we live/work/am_based/are_based in/at/on/as/for/from,
        im based/allergic, years old, makes/make me anxious/sick/uncomfortable/nauseous, gives/give me headaches,
        i/we have a/an severe/chronic/serious/strong/deep/bad/limited/tight/fixed, i/we have severe/chronic/no,
        important to/for me, matters to me, pet peeve, deal breaker, dealbreaker, we/i always use/write/pay/take/travel,
        i/we dont/do_not like/eat/drink/enjoy/want/use/do/drive/own/watch/read/care/trust/believe,
        i/we dont/do_not speak/wear/buy/support/work/travel/cook,
        im/i_am avoiding/training/saving/trying_to_avoid/trying_to_cut, diet ^, keto,
        i/we take/am_on medication/medicine/pills, my/our wedding/exam/surgery/flight/manager/partner/doctor is,
        is called/named, i find it/them difficult/hard/boring, i/we lean/gravitate, not for me,
        i/we steer/stay clear/away, i/we have/had had a bad, i get motion/seasick/carsick/overwhelmed/anxious/bored,
        i believe in, and avoid/prefer/dislike/will_not/wont/refuse, is/are easier/harder for me,
        our budget/deadline/address is, i work nights/days/weekends/shifts/remotely/part, i/we dont/do_not have a/an,
        time zone, im/i_am on windows/mac/linux, i/we rent, im/i_am fasting/single, lives with us/me
    """,
    change="""
        no longer, anymore, any more ^, any longer, no more, never mind, nevermind, changed my/our mind/minds,
        change of plan/plans/heart, on second thought/thoughts, on reflection, ^ scratch/scrap/strike/cancel/undo,
        ^ forget/disregard/ignore/revert/drop/ditch/lose/quit/stop/enough, ^ update/correction/edit/news ^,
        quick/small/an/one/little update/correction/change, take that/it back, take back, i/we was/were wrong,
        i misspoke, i meant, my mistake/bad, should not/never have, shouldnt have,
        i/we said/told_you/asked/mentioned earlier/before, earlier i, what i said, i know i said/asked/told,
        despite what, doesnt/does_not apply,
        you can/may stop/drop/skip/forget/ignore/go/quit/start/now/resume/ease/relax, feel free to,
        you dont/do_not need/have to, no need to/for, ^ go/going/switch/change/get/revert back,
        back to normal/plain/regular/being, lets stop/drop/switch/change/go_back/end/quit/not/forget/ditch,
        can we/you stop/drop/switch/go_back, ^ switch/change to/over/it/that/the/my, switched, migrated,
        weve/ive/have/has moved/changed/left/stopped/quit,
        i/we moved/changed/stopped/quit/sold/dropped/resigned/retired/relocated/cancelled/canceled/gave_up/left,
        is/are/was/were/been/got cancelled/canceled/postponed/rescheduled/lifted/renamed/replaced/moved/dropped/raised,
        is/are/was/its/thats over/off ^, is/are/its over/fine/ok/okay/allowed/welcome/good/gone/back now/again,
        is/are fine/ok/okay/allowed after all, after all ^, as of, from today/tomorrow/next, turns/turned out, died,
        passed away, put down, put to sleep, broke/split up, divorced, laid off, cleared me, all clear,
        out of character, new address/number/name/job/email/budget/plan/policy/manager/boss/deadline, these days,
        isnt/not/arent working for me, getting old/annoying/tiresome, tired/sick of the/this/that/all, too strict,
        i/we dont/do_not mind, im/i_am/were/we_are back on/to/in/at, im/i_am/were/we_are done with, ^ actually,
        ^ instead, instead ^, would be nicer/better/easier, is/are better from/now, from here ^,
        is/are/its enough/plenty/permitted/allowed/redundant/unnecessary/gone/outdated/obsolete/wrong ^, thats enough,
        get rid of, leave it/them/that/those out/off/alone, would help/work, make/makes more sense, wouldnt hurt,
        ^ make that/it, got/had that/it wrong/backwards, its/it_is ok/okay/fine/alright to,
        is/are ok/okay/fine/alright ^, upgraded/downgraded/renamed/pushed/postponed/bumped to, back on ^, normally ^,
        normal again, ^ turn it/that/the, ^ lets retire/skip/lose/do_that/go_with/use, pulled/dropped/backed out,
        came/come/gone off, gave/given up, handed in, graduated, outgrown,
        ive/i_have become/finished/recovered/caught_up/made_peace, as good as new, signed me off,
        is easier/better/simpler for me, suit/suits me better, on my nerves, had enough,
        dont/do_not need the/those/that/them, dont/do_not bother, doesnt/does_not bother,
        not a/an problem/issue/concern, no problem now, might as well, go with that, ^ skip the, jokes/games/funs over,
        arent together, we lost, rename/renamed it/that, go ahead and, as you like/want/need/wish ^,
        whatever you like/want/need, feel free ^, my permission to, youre/you_are cleared/free/allowed/welcome to,
        fair game, green light, out of date, swapped, replaces, relocated, rebranded, moved in/out/house, when i said,
        gone/went back to, back on the, bring back, the emojis/jokes/lists back, is/are getting ripped/dropped/old,
        has gotten/become embarrassing/annoying/tedious, sick/tired of, give up on, can we do/use/go/keep,
        ^ bump/relax/loosen/raise/lower the/that/it, lets relax/loosen, mistyped, typo, took/taken me off, ^ too many,
        i overdid, overkill, believe it or not, started eating/drinking/using, was never,
        isnt/is_not true/right/needed/necessary, not the case, opened/freed up, is/are acceptable, changed to,
        changed my, cutover, say/said goodbye, slide ^
    """,
    acknowledgement="""
        ^ got it, ^ understood, ^ noted, ^ duly noted, ^ will do, ^ roger, ^ acknowledged, ^ point taken,
        ill/i_will make sure/a_note, ill/i_will be sure, ill/i_will keep/bear that/this/it, ill/i_will remember,
        ill/i_will always/never/avoid/stop/stick/switch/drop/ensure/adjust, i wont, ive/i_have noted/updated_my,
        from now on, going/moving forward, in future, for letting me know, for telling me, for the update/correction,
        for the heads/clarification, for clarifying, ^ good to know, sorry for your loss
    """,
    hint="""
        always, never, i/we like/love/enjoy/need/want/use/find/believe/own/have, im/i_am a/an, my favorite/favourite,
        every day/week/morning/time/month/night, my wife/husband/partner/son/daughter/dog/cat/kids/boss/doctor,
        our team/office/company/policy/code, must, only, prefer, prefers, preferably, avoid, rather than, at most,
        no more than, ^ put/give/send/write/show/add/list, i/we dont/do_not/cant/cannot, ^ no
    """,
    hint_of_change="""
        actually, instead, now ^, ^ now, again ^, is/are/its/im/i_am/were/we now, is/are fine/ok/okay/allowed,
        i/we started/began/decided, ive/weve started/decided/come/grown/taken, lately, used to, nowadays, changed,
        updated, moved, increased/reduced/extended/raised/lowered to, went up/down, you can/may, go ahead, ^ sorry,
        ^ not, good/bad news, has left, stopped, ended, ^ oops/wait, too long/short/formal/hard/slow, the new,
        ^ finally, for now, got a, after all, i/we bought/adopted/passed/joined/finished, would be easier/great,
        better ^, ^ apparently, finally, yesterday, last week/night/month, this morning/term, came through/back,
        ready to, ^ started/bought/got, sorry about, i trust you, voted, approved
    """,
    lead_in="please, pls, plz, kindly, also, but, so, just, oh, btw, hey, anyway",
    filler="""
        really, absolutely, very, strongly, generally, usually, typically, truly, totally, definitely, kinda, much,
        greatly, firmly, particularly, personally, simply, completely, actively, adamantly, honestly, mostly, still
    """,
    leaning="^ that/this/it/its/they/those/these/otherwise/except/unless/instead/however/because/then/not/only",
    doubt="^ if/maybe/perhaps/possibly, might, may be, could be, let me/us, ^ lets/ill, i will/think/need",
    conclusion="""
        the issue/problem/bug/cause/error/reason/culprit/fix/failure is/was, root cause, caused by, because, turns out,
        i found, found the/that/it, this/that/which means/explains/confirms, tests/checks pass/passed/are_passing/fail,
        now passes/pass/works/work/compiles, is/are missing/fixed/broken, doesnt/does_not exist/support/handle
    """,
)

# A correction often shares no word with its rule, but only a topic: "in French", and then "English is fine".
TOPICS = (
    "english french spanish german italian portuguese dutch polish russian greek turkish arabic hindi chinese japanese",
    "metric imperial celsius fahrenheit inches miles kilometres kilometers grams cups ounces units",
    "dollars euros pounds currency usd eur gbp",
    "bullet bullets numbered lists table tables prose paragraph paragraphs headings markdown json formatting",
    "short shorter brief concise terse longer length detail detailed depth sentences elaborate",
    "formal formally informal casual stiff polite blunt brutally gentle gentler harsh tone",
    "character pretend roleplay persona pirate rhyme haiku normally",
    "beginner basics jargon technical advanced expert",
    "vegan vegetarian pescatarian meat chicken fish dairy cheese pork beef",
    "tabs spaces indentation indent",
    "lowercase uppercase capitals caps",
    "british american spelling",
    "cite citation citations sources references",
    "budget cheap afford paid salary",
    "windows mac macos linux ubuntu",
)

# Two statements that share only such words are not about one thing, however few others have them.
COMMON_WORDS = """
    about after again all also always and answer answers any anything are ask because been before being both but can
    cant could did does doesnt dont due each even ever every everything for from get give going got had has have here
    how instead into its just keep know let like make more most need never next not now off one only other our out
    over prefer put really reply say should show since some something stop such take tell than that the their them
    then there these they thing things think this those time too under use very want was way were what when
    where which while who why will with without would write you your
"""

LANGUAGES = {
    "English": ENGLISH,
    "Spanish": Cues(
        scope="""
            a partir de ahora/hoy, de ahora/aquí en adelante, en adelante, desde ahora, ^ siempre, ^ nunca, jamás,
            cada/toda respuesta, tus/las respuestas, ^ recuerda, ten en cuenta, llámame, trátame, háblame, tutéame,
            responde/contesta/escribe/usa/dame/pon/respóndeme/contéstame siempre, por defecto
        """,
        order="""
            no uses/pongas/me/incluyas/hagas/escribas/menciones/recomiendes/sugieras/toques/añadas/digas,
            ^ evita/usa/utiliza/responde/contesta/respóndeme/contéstame/incluye/mantén, quiero que, nada de
        """,
        condition="cada vez que, siempre que, cuando te/me, si te pido/pregunto",
        need="""
            prefiero, odio, detesto, no me gusta/gustan/interesa, no quiero/puedo/como/soporto/bebo/tomo, alergia,
            alérgico/alérgica, soy vegano/vegana/vegetariano/vegetariana/celíaco/celíaca/diabético/diabética,
            intolerante, me llamo, vivo en, embarazada, solo puedo, no tengo
        """,
        change="""
            ya no, deja de, dejé/dejado de, olvida, olvídate, olvídalo, ignora, cambié/cambiado de, pensándolo,
            vuelve/volvamos/volví/vuelto a/al, en realidad, ya puedes/puedo, me mudé, mudado, mudamos, murió, falleció,
            se acabó, resulta que, me equivoqué, al final, ^ mejor, ahora sí/prefiero/vivo/soy/puedes, cambio de, mudar,
            mudado, puedes dejar/volver, retiro lo, da igual, cambiamos, pasamos a, me han dado el alta
        """,
        acknowledgement="^ entendido, ^ anotado, ^ de acuerdo, lo tendré en cuenta, a partir de ahora",
        hint="siempre, nunca, me gusta/gustan/encanta, necesito, tengo",
        hint_of_change="ahora, ^ ya, otra vez, de nuevo, en vez/lugar de, cambió, cambiamos",
    ),
    "Portuguese": Cues(
        scope="""
            a partir de agora/hoje, daqui em/pra/para diante/frente, de agora em diante, ^ sempre, jamais,
            cada/toda resposta, suas/tuas/as respostas, ^ lembre/lembra, me chame/chama, por padrão,
            responda/responde/use/usa/escreva/escreve sempre
        """,
        order="""
            não use/uses/usa/me/coloque/inclua/faça/escreva/mencione/sugira/mexa/mexe/ponha,
            ^ evite/responda/escreva/inclua/mantenha, quero que
        """,
        condition="sempre que, toda/cada vez que, quando eu/você, se eu pedir",
        need="""
            prefiro, odeio, detesto, não gosto/quero/posso/como/suporto/bebo/consigo, alérgico/alérgica, grávida,
            sou vegano/vegana/vegetariano/vegetariana/celíaco/celíaca/diabético/diabética, intolerância, meu nome é,
            me chamo, moro em/no/na, só consigo/posso, não tenho
        """,
        change="""
            já não, não precisa/preciso/quero/sou/moro/uso/estou/tenho mais, pare/parar/parei/para_com de, esqueça,
            esquece, desconsidere, mudei, mudamos, mudou, pensando bem/melhor, volte/volta/voltei/voltar a/ao,
            na verdade, afinal, morreu, faleceu, chega de, me enganei, agora pode/posso/prefiro/sou, pode voltar,
            mudança de, liberado, liberados, liberada, saí do/da, retiro o, troquei, trocamos, deixa pra lá
        """,
        acknowledgement="^ entendi, ^ combinado, ^ pode deixar, vou lembrar, a partir de agora",
        hint="sempre, gosto de, adoro, preciso, tenho",
        hint_of_change="agora, de novo, em vez de, acabou, liberou",
    ),
    "French": Cues(
        scope="""
            à partir de maintenant, désormais, dorénavant, à l'avenir, ^ toujours, chaque réponse, par défaut,
            tes/vos réponses, souviens/rappelle toi, retiens, n'oublie/n'oubliez pas, appelle/appelez/tutoie moi,
            vouvoie/vouvoyez moi, réponds/répondez/moi/utilise/écris/mets toujours, systématiquement
        """,
        order="""
            n'utilise/n'utilisez/n'ajoute/n'écris pas/jamais, ne me/mets/fais/touche/propose/parle/mentionne,
            ^ évite/évitez/utilise/utilisez/réponds/répondez, je veux que, merci de ne, ^ pas de, merci d'éviter/de
        """,
        condition="chaque fois que, quand je/tu, lorsque je/tu, si je te/demande",
        need="""
            je préfère/déteste, je n'aime pas, j'aime pas, je ne veux/peux/mange/supporte/bois, horreur de, allergique,
            je suis végétarien/végétarienne/végane/diabétique/enceinte/daltonien, intolérante, je m'appelle, j'habite,
            je ne travaille/sais/conduis, je n'ai pas
        """,
        change="""
            suis/veux/mange/n'ai/n'est/n'habite/faut/sont plus, plus besoin, plus la peine, arrête, arrêtez, arrêter,
            arrêté, ^ oublie/oubliez, laisse tomber, j'ai/avons/ont changé, on/ça a changé, finalement, en fait,
            tout compte fait, reviens, repasse, revenons, déménagé, décédé, décédée, est mort/morte/fini,
            me suis trompé/trompée, tu peux, feu vert, c'est bon, je retire, annule, on passe, passé à, j'ai repris
        """,
        acknowledgement="^ compris, c'est noté, bien noté, ^ entendu, ^ d'accord, désormais",
        hint="toujours, j'aime, j'adore, j'ai besoin",
        hint_of_change="maintenant, à nouveau, de nouveau, plutôt, à la place",
    ),
    "German": Cues(
        scope="""
            ab jetzt/sofort/heute, von nun/jetzt an, in zukunft, künftig, zukünftig, ^ immer, ^ nie, niemals,
            jede/jeder/deine/alle antwort/antworten, merk/merke dir, denk/denke daran, nenn/nenne/sprich mich,
            duz/duze/sieze mich, bitte/antworte/mir/schreib/schreibe/verwende immer/nie, grundsätzlich, standardmäßig,
            für alle
        """,
        order="""
            bitte nicht/keine/kein/nur, ^ keine, verzichte, vermeide, ^ verwende/benutze/nutze/antworte/halte,
            du sollst/darfst
        """,
        condition="jedes mal, immer wenn, wenn ich/du, falls ich",
        need="""
            bevorzuge, ich hasse/vertrage, ich mag/esse/trinke/will/möchte/kann kein/keine/keinen/nicht, allergisch,
            allergie, vegetarier, vegetarierin, veganer, veganerin, laktoseintolerant, schwanger, ich heiße/wohne,
            ich darf/habe nicht/kein/keine, höchstens
        """,
        change="""
            nicht/kein/keine/nichts mehr, mehr ^, hör auf, aufhören, aufgehört, vergiss, ignoriere, anders überlegt,
            geändert, doch lieber/nicht/wieder, jetzt/ruhig/bitte/gern/gerne wieder, zurück zu/zum/zur, umgezogen,
            gestorben, umgestellt, gewechselt, hat sich erledigt, ist vorbei, inzwischen, mittlerweile, korrektur,
            ruhig, grünes licht, geht wieder, nehme ich/das zurück, umgestiegen, streich
        """,
        acknowledgement="^ verstanden, ^ alles klar, ^ notiert, merke ich mir, ab jetzt",
        hint="immer, ich mag/liebe/brauche, lieber",
        hint_of_change="jetzt, wieder, eigentlich, stattdessen, doch",
    ),
    "Italian": Cues(
        scope="""
            d'ora in poi/avanti, da ora/adesso/oggi in poi, in futuro, ogni risposta, tue/le risposte, ricorda,
            ricordati, tieni presente, chiamami, dammi del, rispondi/rispondimi/usa/scrivi/dammi/metti sempre
        """,
        order="""
            non usare/mettere/scrivere/includere/fare/toccare/darmi/propormi/suggerirmi/consigliarmi/mi,
            ^ rispondi/rispondimi/scrivi/niente, voglio che
        """,
        condition="ogni volta che, quando ti/mi, se ti chiedo",
        need="""
            preferisco, non mi piace/piacciono, non voglio/posso/mangio/sopporto/bevo, allergico/allergica, incinta,
            sono vegano/vegana/vegetariano/vegetariana/celiaco/celiaca/diabetico/diabetica, intollerante, mi chiamo,
            abito/vivo a
        """,
        change="""
            sono/serve/è/voglio/ho/uso/abito/devi più, smetti, smettila, smettere, smesso, dimentica, ripensandoci,
            lascia perdere/stare, cambiato, torna/torniamo/tornare a/al/pure, in realtà, trasferito, trasferita,
            è morto/morta/mancato, ^ basta, ^ anzi, contrordine, sbagliato, ora/adesso puoi/posso, ricominciato,
            ripensato, via libera, ormai, va bene anche, è finita/finito, ritiro, passati/passato a
        """,
        acknowledgement="^ capito, ^ ricevuto, ^ d'accordo, lo terrò, d'ora in poi",
        hint="mi piace, ho bisogno",
        hint_of_change="adesso, di nuovo, invece, alla fine",
    ),
    "Dutch": Cues(
        scope="""
            vanaf nu, voortaan, in het vervolg, ^ altijd/nooit, elk/ieder antwoord, je antwoorden, onthoud, noem me/mij,
            spreek me/mij, antwoord/gebruik/schrijf/me/geef altijd/nooit, nooit
        """,
        order="gebruik/geef geen, ^ geen/vermijd/gebruik/antwoord, ik wil dat, graag geen",
        condition="elke keer, telkens als, als/wanneer ik",
        need="""
            voorkeur, ik heb liever, ik haat, hekel aan, ik eet/drink/wil/lust/kan geen/niet, ik hou/houd niet,
            vegetariër, veganist, zwanger, ik heet/woon
        """,
        change="""
            niet/geen meer, hoeft niet, stop met, gestopt, vergeet, laat maar, bij nader inzien, van gedachten,
            toch liever/maar/niet, mag/mogen/nu/gewoon weer, terug naar, verhuisd, overleden, overgestapt, inmiddels,
            maar zitten, toch weer, mag/mogen gewoon, trek ik
        """,
        acknowledgement="^ begrepen, ^ genoteerd, ^ doe ik, vanaf nu",
        hint="altijd, nooit, ik hou/houd van",
        hint_of_change="eigenlijk, weer, veranderd, in plaats",
    ),
    "Polish": Cues(
        scope="""
            od teraz/dziś/dzisiaj, odtąd, na przyszłość, zawsze, nigdy, każdej/każdą odpowiedzi/odpowiedź, pamiętaj,
            zapamiętaj, mów/zwracaj_się do mnie
        """,
        order="nie używaj/pisz/dodawaj/proponuj/polecaj/podawaj/rób, unikaj, odpowiadaj, używaj, pisz, podawaj",
        condition="za każdym razem, gdy/kiedy/jeśli pytam/proszę/poproszę",
        need="""
            wolę, nie lubię/jem/piję/mogę/chcę/znoszę, nienawidzę, uczulony, uczulona, uczulenie, alergię, w ciąży,
            wegetarianinem, wegetarianką, weganinem, weganką, mam na imię, mieszkam
        """,
        change="""
            już nie, przestań, zapomnij, zmieniłem, zmieniłam, zmiana, jednak, wróć, wróćmy, wracamy, możesz już,
            już możesz/mogę, przeprowadziłem, przeprowadziłam, zmarł, zmarła, nieaktualne, okazało się, odwołuję,
            mogę już, cofam, z powrotem, przeszliśmy, zmieniło, koniec z
        """,
        acknowledgement="^ rozumiem, ^ zrozumiałem, zapamiętam, od teraz",
        hint="lubię, potrzebuję",
        hint_of_change="teraz, znowu, znów, zamiast, już",
    ),
    "Russian": Cues(
        scope="""
            впредь, отныне, с этого момента, в дальнейшем, на будущее, всегда, никогда, запомни, запомните, учти,
            имей в виду, каждом/каждый ответе/ответ, называй/зови меня, обращайся, по умолчанию
        """,
        order="""
            не используй/пиши/предлагай/добавляй/упоминай/трогай/советуй/ставь/надо/нужно, избегай, отвечай, отвечайте,
            используй, пиши, указывай, добавляй
        """,
        condition="каждый раз, когда/если я",
        need="""
            предпочитаю, ненавижу, не люблю/ем/пью/могу/хочу/переношу, терпеть не, аллергия, непереносимость,
            вегетарианец, вегетарианка, веган, диабет, беременна, меня зовут, живу в, мне нельзя, у меня нет
        """,
        change="""
            больше не, уже не, перестань, хватит, забудь, забудьте, передумал, передумала, отмена, отменяется, вернись,
            вернёмся, давай обратно/снова, на самом деле, переехал, переехала, переехали, перешли, умер, умерла, ошибся,
            ошиблась, оказалось, теперь можно/можешь, можешь снова, неактуально, всё таки, давай уже/лучше/теперь,
            зря я, отменяю, изменился, изменилось, поменял, поменяла, разрешил, разрешаю
        """,
        acknowledgement="^ понял/поняла/принято/договорились, запомню, учту",
        hint="люблю, нравится, мне нужно",
        hint_of_change="теперь, снова, опять, вместо, лучше",
    ),
    "Ukrainian": Cues(
        scope="""
            відтепер, надалі, завжди, ніколи, запам'ятай, май на увазі, кожній відповіді, називай мене, звертайся,
            кожної відповіді
        """,
        order="""
            не використовуй/пропонуй/додавай/згадуй/радь/треба, уникай, відповідай, використовуй, не змінюй/пиши/став,
            додавай
        """,
        condition="щоразу, кожного разу, коли/якщо я",
        need="""
            надаю/віддаю перевагу, ненавиджу, не їм/п'ю/можу, алергія, вегетаріанець, вегетаріанка, вагітна, мене звати
        """,
        change="""
            більше не, вже/уже не, припини, досить, передумав, скасовую, повернись, повернімося, насправді, переїхав,
            переїхала, переїхали, помер, померла, виявилося, тепер можна/можеш, перейдімо, перейшли, вже знову,
            змінився, змінилося, змінив, змінила, дозволяю
        """,
        acknowledgement="^ зрозумів/зрозуміло/домовились, запам'ятаю, врахую",
        hint="подобається, мені потрібно",
        hint_of_change="тепер, знову, замість, краще",
    ),
    "Turkish": Cues(
        scope="""
            bundan sonra/böyle, şu andan itibaren, her zaman, daima, asla, hiçbir zaman, unutma, aklında tut/olsun,
            her cevapta/yanıtta/cevabın, cevaplarını, yanıtlarını, cevaplarında, hitap et, hep
        """,
        order="kullanma, önerme, yazma, yapma, ekleme, verme, bahsetme, dokunma, kullan, cevap/yanıt ver, kaçın",
        condition="her seferinde, sorduğumda, istediğimde, verirken, yazarken",
        need="""
            tercih ederim/ediyorum, sevmiyorum, sevmem, istemiyorum, yemiyorum, yemem, yiyemiyorum, nefret, alerjim,
            vejetaryenim, veganım, hamileyim, hastasıyım, benim adım, yaşıyorum, oturuyorum
        """,
        change="""
            artık, vazgeçtim, fikrimi değiştirdim, boş ver, boşver, unut, bırak, bıraktım, iptal, aslında, taşındım,
            taşındık, vefat, öldü, geri dön/dönelim, gerek yok/kalmadı, değişti, geçtik, meğer, bırakalım, başladım,
            serbest, geri alıyorum
        """,
        acknowledgement="^ anlaşıldı, ^ anladım, not ettim/aldım, bundan sonra",
        hint="seviyorum, severim, ihtiyacım",
        hint_of_change="şimdi, tekrar, yeniden, yerine",
    ),
    "Indonesian": Cues(
        scope="""
            mulai sekarang, ke depannya, seterusnya, selalu, jangan pernah, setiap/semua jawaban, ^ ingat, tolong ingat,
            panggil saya/aku
        """,
        order="jangan, hindari, ^ gunakan/pakai/jawab, tolong gunakan/pakai/jawab",
        condition="setiap/tiap kali, kalau/jika saya/aku",
        need="""
            lebih suka, tidak/nggak/gak/ga suka/bisa/makan/mau/boleh, benci, alergi, hamil, nama saya, namaku,
            tinggal di
        """,
        change="""
            sudah/udah tidak/nggak/gak/ga/boleh/sembuh, tidak/nggak/gak/ga usah/perlu/jadi, berhenti, lupakan, ralat,
            berubah pikiran, sebenarnya, ternyata, kembali/balik ke, pindah, meninggal, batal, ganti, sekarang boleh,
            cabut, silakan, sekarang sudah/udah/saya/aku
        """,
        acknowledgement="^ dimengerti, ^ siap, saya catat/ingat, mulai sekarang",
        hint="saya/aku suka/butuh",
        hint_of_change="sekarang, lagi ^",
    ),
    "Vietnamese": Cues(
        scope="""
            từ giờ/nay, từ bây giờ, về sau, luôn luôn, ^ luôn, hãy luôn, đừng/không bao giờ, hãy nhớ, ^ nhớ,
            mỗi/mọi câu trả lời, gọi tôi/mình là, xưng hô
        """,
        order="đừng, tránh, không được, hãy dùng, trả lời bằng",
        condition="mỗi khi/lần, khi/nếu tôi/mình",
        need="không thích/ăn/uống/muốn, ghét, dị ứng, ăn chay, mang thai, tôi/mình bị/tên/sống, tên tôi",
        change="""
            nữa ^, không còn/cần, ^ thôi, ngừng, quên, bỏ qua, đổi ý, thật/thực ra, hóa ra, quay lại, chuyển sang/nhà,
            đã chuyển/mất/khỏi/hết, qua đời, nghĩ lại, đổi sang, mới đổi/chuyển, lại rồi, dạo này, ^ bỏ
        """,
        acknowledgement="đã hiểu, hiểu rồi, sẽ nhớ, ghi nhớ, từ giờ",
        hint="tôi/mình thích/cần",
        hint_of_change="bây giờ, ^ giờ, thay vì, lại rồi",
    ),
    "Arabic": Cues(
        scope="من الآن/الان, فصاعدا, دائما, دايما, أبدا, ابدا, تذكر, كل إجابة/رد, إجاباتك, ردودك, نادني, ناديني",
        order="لا تستخدم/تستعمل/تقترح/تذكر/تكتب/تضع/تضف, تجنب, استخدم, أجب, اجب, أريدك أن",
        condition="كلما, كل مرة, عندما أسألك/أطلب, إذا سألتك/طلبت",
        need="""
            أنا أفضل, أفضل أن, أكره, لا أحب/أريد/آكل/أستطيع/أشرب, ما أحب, حساسية, نباتي, نباتية, حامل, السكري, اسمي,
            أعيش/أسكن في, ممنوع, ما أقدر
        """,
        change="""
            لم أعد/يعد/تعد/نعد, توقف, توقفت, انس, انسى, تجاهل, غيرت, رأيي, في الواقع/الحقيقة, ارجع, عد إلى, رجعت,
            انتقلت, انتقلنا, توفي, توفيت, مات, خلاص, لا داعي/حاجة, بعد الآن, يمكنك الآن, تبين, اتضح, تعافيت, صرت, أصبحت,
            سمح, تراجعت, ألغي, بدل, نرجع
        """,
        acknowledgement="^ فهمت/مفهوم/حاضر, سأتذكر, من الآن",
        hint="أحب, أحتاج, أفضل",
        hint_of_change="الآن, الان, بدلا, مجددا",
    ),
    "Hindi": Cues(
        scope="""
            अब/आगे/आज से, हमेशा, कभी मत/नहीं/भी/न, याद/ध्यान रखना/रखो/रखें/रखिए, हर जवाब/उत्तर, कहकर बुलाओ/बुलाना,
            ab/aage se, hamesha, kabhi mat/nahi, yaad rakhna
        """,
        order="मत, न करें/दें, जवाब दो/दें/देना, mat karo/karna/dena",
        condition="जब भी, जब/अगर मैं, हर बार, jab bhi",
        need="""
            पसंद नहीं, नहीं खाता/खाती/चाहिए/पीता/पीती, नफ़रत, नफरत, एलर्जी, शाकाहारी, डायबिटीज, गर्भवती, मेरा नाम,
            रहता/रहती हूँ/हूं, pasand nahi, mera naam, मुझे पसंद, पसंद हैं
        """,
        change="""
            ^ अब, अब नहीं/मैं/तुम/आप/मुझे, बंद करो/करें/कर, भूल जाओ/जाइए, छोड़ो, छोड़ दिया/दी/दो, रहने दो,
            बदल गया/गई/दिया, असल में, दरअसल, वापस, ज़रूरत/जरूरत नहीं, निधन, गुज़र, शिफ्ट, ab nahi, bhool jao, rehne do,
            तबादला, फिर से, ठीक हो गया/गई
        """,
        acknowledgement="समझ गया/गई, याद/ध्यान रखूँगा/रखूंगा, अब से",
        hint="पसंद है, चाहिए",
        hint_of_change="अब, फिर से, बजाय",
    ),
    "Chinese": Cues(
        scope="""
            从现在, 從現在, 从今, 今后, 今後, ^ 以后, ^ 以後, 往后, 接下来的, 始终, 始終, 永远, 永遠, 一律, 务必, 務必,
            记住, 記住, 记得, 每次回答, 每个回答, 所有回答, 回答时, 回答時, 回复时, 叫我, 称呼我, 默认
        """,
        order="""
            不要, ^ 别, 请别, ^ 別, 请勿, 不许, 不准, 禁止, 避免, 请用, 請用, 只用, 都用, 都要, 必须, 必須, 别给我,
            别用
        """,
        condition="每次, 每当, 每當, 当我, 如果我, 我问",
        need="""
            不喜欢, 不喜歡, 更喜欢, 讨厌, 討厭, 不吃, 不能吃, 不喝, 过敏, 過敏, 吃素, 素食, 糖尿病, 怀孕, 我叫, 我住在,
            偏好, 受不了, 我习惯, 不耐受
        """,
        change="""
            不再, 不用再, 不用了, 别再, 不必, 算了, 忘了, 忘掉, 取消, 作废, 改成, 改为, 改用, 改回, 换成, 換成, 换回,
            改主意, 恢复, 还是用, 還是用, 搬到, 搬家, 去世, 说错, 更正, 现在可以, 現在可以, 可以了, 已经不, 之前说,
            收回, ^ 不用, 现在已经, 現在已經, 戒了, 换了, 換了, 改了
        """,
        acknowledgement="^ 明白, ^ 收到, 记住了, 記住了, 我会记住, 我会注意",
        hint="总是, 我喜欢, 我喜歡, 我需要, 我是",
        hint_of_change="其实, 其實, 现在, 現在, 已经, 还是",
        conclusion="原因是, 问题是, 问题在于",
    ),
    "Japanese": Cues(
        scope="""
            これからは, 今後, 以後, 以降は, 今から, 次から, 常に, 必ず, 絶対に, 毎回, 覚えて, 忘れないで, と呼んで,
            って呼んで, 回答は, 返事は, 返答は
        """,
        order="""
            ないで, 禁止, 避けて, で答えて, で話して, で書いて, を使って, ようにして, にしてください, 不要, ないこと,
            すること
        """,
        condition="ときは, 時は, 場合は, たびに, 際は",
        need="""
            苦手, 嫌い, アレルギー, 食べられ, 食べません, 飲めない, 飲めません, ベジタリアン, ヴィーガン, 糖尿病, 妊娠,
            名前は, と申します, に住んで, 方が好き, ほうが好き, 控えて
        """,
        change="""
            やっぱり, やはり, やめて, やめました, やめた, 忘れて, 取り消, 撤回, 訂正, 変更, 戻して, 戻しま, に変え,
            変わりま, 変わった, なくていい, なくて大丈夫, なくてもいい, もう大丈夫, もういい, 引っ越, 亡くな,
            ようになり, ようになった, なしで, 解禁, になりました, 転職, 終わった, 治った
        """,
        acknowledgement="承知, かしこまりました, 了解, わかりました, 分かりました, 覚えておき",
        hint="いつも, が好き, が必要",
        hint_of_change="実は, もう, 代わりに, 今は",
    ),
    "Korean": Cues(
        scope="앞으로, 이제부터, 지금부터, 항상, 언제나, 절대, 반드시, 기억해, 모든 답변, 답변은, 대답은, 라고 불러",
        order="지 마, 지 말, 금지, 피해 줘, 피해 주, 빼 줘, 빼고, 로 답, 로 대답, 로 말해, 로만",
        condition="때마다, 때는, 물어보면, 매번",
        need="""
            싫어, 선호, 알레르기, 못 먹, 안 먹, 못 마, 채식, 비건, 당뇨, 임신, 제 이름은, 내 이름은, 에 살, 못 해,
            편해요
        """,
        change="""
            더 이상, 그만, 잊어, 취소, 바꿔, 바꿨, 바뀌었, 돌아가, 원래대로, 이사했, 이사 왔, 돌아가셨, 죽었, 정정,
            생각해 보니, 안 해도, 않아도, 도 돼, 도 됩니다, 이제는, 이젠, 알고 보니, 끝났, 된대요, 옮겼, 나았
        """,
        acknowledgement="알겠, 기억할게, 기억하겠, 명심",
        hint="좋아해, 필요해",
        hint_of_change="사실, 이제, 다시, 대신, 그냥",
    ),
    "Thai": Cues(
        scope="ต่อไปนี้, จากนี้, ตั้งแต่นี้, เสมอ, ทุกคำตอบ, จำไว้, เรียกฉันว่า, เรียกผมว่า, เรียกเราว่า, ตลอด",
        order="อย่าใช้, อย่าแนะนำ, อย่าใส่, อย่าพูด, ห้าม, หลีกเลี่ยง, ตอบเป็น, ให้ตอบ, ให้ใช้, ไม่เกิน, ช่วยตอบ",
        condition="ทุกครั้ง, เวลาตอบ, ถ้าฉัน, ถ้าผม",
        need="ไม่ชอบ, เกลียด, แพ้, ไม่กิน, ไม่ทาน, มังสวิรัติ, เบาหวาน, ฉันชื่อ, ผมชื่อ, อาศัยอยู่",
        change="""
            ไม่ต้อง, เลิก, ลืม, เปลี่ยนใจ, เปลี่ยนเป็น, กลับไป, กลับมา, อีกต่อไป, ย้าย, เสียชีวิต, ได้แล้ว, ที่จริง
        """,
        acknowledgement="รับทราบ, เข้าใจแล้ว, จะจำ",
        hint="ชอบ, ต้องการ",
        hint_of_change="ตอนนี้, แทน",
    ),
}
