// The playground's sample requests. Each is long enough for a budget at which the default cut applies.

const days = [
  ["Lisbon", "the castle of São Jorge", "the lanes of Alfama", "the Graça viewpoint"],
  ["Belém", "the Jerónimos monastery", "the coach museum", "the tower on the river"],
  ["Sintra", "the Pena palace", "the gardens of Regaleira", "the Moorish walls"],
  ["Évora", "the Roman temple", "the chapel of bones", "the aqueduct"],
  ["Monsaraz", "the castle keep", "the potteries of Corval", "the shore of the reservoir"],
  ["Porto", "the cathedral", "the Bolhão market", "the upper deck of the bridge"],
  ["Gaia", "a port lodge", "the fishing quarter of Afurada", "the Morro garden"],
  ["Pinhão", "the tiled station", "a wine estate", "the Casal de Loivos viewpoint"],
  ["Lamego", "the sanctuary's staircase", "the town museum", "the old castle"],
  ["Foz", "the Serralves park", "the seaside promenade", "the lighthouse"],
];

const dayPlan = (day, town, morning, afternoon, evening) => `Day ${day} in ${town}: ${morning}, ${afternoon} and ${evening}.

08:30 Have breakfast at the counter of a bakery near your guesthouse. Coffee and toast for two come to about 7 euros.
09:30 Begin with ${morning}, before the tour groups arrive. Allow two hours, and check the opening times the night before, since many sights close on Mondays.
12:30 Look for lunch a few streets away from the main sights of ${town}. The dish of the day, with soup and a drink, should cost about 12 euros each. Bread and olives are charged only if you eat them.
14:30 Go on to ${afternoon}. This is the warmest part of the day, so carry water and take it slowly.
17:00 Rest for an hour. Most days here have more steps and slopes than the map suggests.
19:00 Be at ${evening} for the evening light, and bring a layer, because it cools quickly after sunset.
20:30 Have dinner. Book a table that morning, as the small places fill up by eight.

If it rains, swap the morning and the afternoon, and take a taxi between them. Expect to spend about 110 euros for the two of you, without the room.`;

const trip = [
  "I'm planning ten days in Portugal in May with my sister Ines, who has a severe shellfish allergy. Keep that in mind for any food.",
  "Noted. For ten days I suggest three in Lisbon, two in the Alentejo, three in Porto and two in the Douro valley. May is warm and dry, and the summer crowds have not arrived.",
  "Should we rent a car or take trains?",
  "Both. Trains link Lisbon and Porto in about three hours, and a car is a burden in either city. Rent one only for the Alentejo, where buses are rare and the best villages lie far apart.",
  "Which part of Lisbon is best to stay in?",
  "Príncipe Real is leafy, central and quiet at night. Alfama is more atmospheric, but steep and hard with luggage. Baixa is flat and convenient, though it is the busiest of the three.",
  "Is Sintra worth a whole day?",
  "Yes. Take an early train, see the palace on the hill first, and walk down through the woods to the old town. Book timed tickets ahead, and bring a jacket: it is often misty up there.",
  "What should we see in the Alentejo?",
  "Start in Évora for the Roman temple and the cathedral roof, then drive to Monsaraz for the sunset over the reservoir. The night sky there is among the darkest in the country.",
  "Our budget is 2,400 euros for the two of us, without flights. Is that realistic?",
  "It is, with some care. Allow about 1,100 for guesthouses, 650 for meals, 400 for trains and the car, and 250 for tickets. Lunch menus cost half as much as dinners.",
  "How do we get from Porto to the Douro?",
  "The regional train to Pinhão follows the river for its last hour. Sit on the right going out. From the station you can walk to several wine estates, or take a short boat trip.",
  "What do we need to pack?",
  "Shoes with a good grip, since the pavements are polished stone. Add layers for the evenings, a light raincoat for Porto, sunscreen and a small bag for day trips.",
  "Do we need much cash?",
  "Only a little. Cards work nearly everywhere, but small cafés and village shops may want coins. Use a bank's own machines, and decline any offer to convert the currency.",
  ...days.flatMap(([town, ...sights], at) => [`Now plan day ${at + 1} in ${town} for us, with times and rough prices.`, dayPlan(at + 1, town, ...sights)]),
  "Great. For our last dinner in Porto, what should Ines order, given her allergy?",
];

const chat = {
  model: "gpt-5.5",
  messages: [
    { role: "system", content: "You are a travel planner. Be concrete and brief." },
    ...trip.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content })),
  ],
};

const lines = (count, line) => Array.from({ length: count }, (_, at) => line(at + 1)).join("\n");
const steps = [
  ["First, the layout.", "git ls-files", "billing/invoice.py\nbilling/tax.py\nbilling/money.py\ntests/test_invoice.py\ntests/test_tax.py"],
  ["I'll reproduce the failure.", "pytest -q tests/test_invoice.py", `${lines(40, (n) => `FAILED test_total[order-${n}] - assert ${n * 7}.34 == ${n * 7}.35`)}\n40 failed, 200 passed`],
  ["Each total is one cent short.", "cat billing/invoice.py", "from billing.money import to_cents\nfrom billing.tax import rate_for\n\ndef total(order):\n    net = sum(line.price * line.count for line in order.lines)\n    return to_cents(net * (1 + rate_for(order.country)))"],
  ["The rates could be wrong.", "cat billing/tax.py", `RATES = {\n${lines(90, (n) => `    "zone-${n}": Decimal("0.${10 + (n % 14)}"),`)}\n}`],
  ["They look right. Now the rounding.", "cat billing/money.py", 'from decimal import Decimal\n\ndef to_cents(amount):\n    return amount.quantize(Decimal("0.01"))'],
  ["That rounds halves to even, and invoices round them up.", `sed -i 's/"0.01")/&, "ROUND_HALF_UP"/' billing/money.py`, "(no output)"],
  ["Now the whole suite.", "pytest -v", `${lines(240, (n) => `tests/test_invoice.py::test_total[order-${n}] PASSED`)}\n240 passed`],
];

const agent = {
  model: "claude-sonnet-5-5",
  max_tokens: 1024,
  system: "You are a careful coding agent. Run the tests before you finish.",
  tools: [
    {
      name: "shell",
      description: "Run a command in the repository.",
      input_schema: { type: "object", properties: { command: { type: "string" } }, required: ["command"] },
    },
  ],
  messages: [
    { role: "user", content: "Some invoice totals are off by a cent. Find out why and fix it, without changing the tests." },
    ...steps.flatMap(([text, command, output], at) => [
      { role: "assistant", content: [{ type: "text", text }, { type: "tool_use", id: `toolu_${at}`, name: "shell", input: { command } }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: `toolu_${at}`, content: output }] },
    ]),
  ],
};

const items = ["oak desk", "brass lamp", "wool rug", "desk chair", "bookcase", "filing cabinet", "coat stand"];
const states = [
  ["in transit", "left the depot this morning and should arrive on Thursday"],
  ["packed", "is packed, and the courier collects it tomorrow"],
  ["refunded", "was refunded in full to the card that you paid with"],
  ["awaiting stock", "is out of stock until next week"],
];
const orders = Array.from({ length: 28 }, (_, at) => {
  const [number, item, [status, news]] = [4417 + 13 * at, items[at % items.length], states[at % states.length]];
  const question = at ? `Could you also tell me where order ${number} has got to by now?` : `I am furnishing an office, and have many orders. Where is order ${number}?`;
  return [question, number, item, status, `The ${item} of order ${number} ${news}.`];
});

const support = {
  model: "gpt-5.4-mini",
  instructions: "You answer questions about orders for a furniture shop. Look an order up before you describe it.",
  tools: [
    {
      type: "function",
      name: "find_order",
      description: "Look up an order by its number.",
      parameters: { type: "object", properties: { number: { type: "integer" } }, required: ["number"] },
    },
  ],
  input: [
    ...orders.flatMap(([question, number, item, status, answer]) => [
      { role: "user", content: question },
      { type: "function_call", call_id: `call_${number}`, name: "find_order", arguments: JSON.stringify({ number }) },
      {
        type: "function_call_output",
        call_id: `call_${number}`,
        output: JSON.stringify({ number, item, status, paid: true, address: "12 Mill Lane", courier: "Parcel Post" }),
      },
      { role: "assistant", content: answer },
    ]),
    { role: "user", content: "Thanks. Which day did you say order 4469 arrives?" },
  ],
};

// Each with a budget that cuts into it.
export const SAMPLES = {
  chat: { request: chat, budget: 2500 },
  agent: { request: agent, budget: 3000 },
  support: { request: support, budget: 2200 },
};
