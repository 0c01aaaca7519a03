// The playground's sample requests, one for each API.

const trip = [
  "I'm planning ten days in Portugal in May with my sister Ines. She has a severe shellfish allergy, so keep that in mind for any food.",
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
  "Great. For our last dinner in Porto, what should Ines order, given her allergy?",
];

const chat = {
  model: "gpt-4o-mini",
  messages: [
    { role: "system", content: "You are a travel planner. Be concrete and brief." },
    ...trip.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content })),
  ],
};

const lines = (count, line) => Array.from({ length: count }, (_, at) => line(at + 1)).join("\n");
const steps = [
  ["First, the layout.", "git ls-files", "billing/invoice.py\nbilling/tax.py\nbilling/money.py\ntests/test_invoice.py\ntests/test_tax.py"],
  ["I'll reproduce the failure.", "pytest -q tests/test_invoice.py", `${lines(12, (n) => `FAILED test_total[order-${n}] - assert ${n * 7}.34 == ${n * 7}.35`)}\n12 failed, 30 passed`],
  ["Each total is one cent short.", "cat billing/invoice.py", "from billing.money import to_cents\nfrom billing.tax import rate_for\n\ndef total(order):\n    net = sum(line.price * line.count for line in order.lines)\n    return to_cents(net * (1 + rate_for(order.country)))"],
  ["The rates could be wrong.", "cat billing/tax.py", `RATES = {\n${lines(24, (n) => `    "zone-${n}": Decimal("0.${10 + (n % 14)}"),`)}\n}`],
  ["They look right. Now the rounding.", "cat billing/money.py", 'from decimal import Decimal\n\ndef to_cents(amount):\n    return amount.quantize(Decimal("0.01"))'],
  ["That rounds halves to even, and invoices round them up.", `sed -i 's/"0.01")/&, "ROUND_HALF_UP"/' billing/money.py`, "(no output)"],
  ["Now the whole suite.", "pytest -v", `${lines(60, (n) => `tests/test_invoice.py::test_total[order-${n}] PASSED`)}\n60 passed`],
];

const messages = {
  model: "claude-sonnet-4-5",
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

const orders = [
  ["Where is my order 4417?", 4417, "oak desk", "in transit", "Your oak desk left the depot this morning and should arrive on Thursday."],
  ["And 4502, the lamp?", 4502, "brass lamp", "packed", "The brass lamp is packed, and the courier collects it tomorrow."],
  ["Was 3980 ever refunded?", 3980, "wool rug", "refunded", "Yes. The wool rug was refunded in full to the card that you paid with."],
  ["One more: is 4533 on its way?", 4533, "desk chair", "awaiting stock", "Not yet. The desk chair is out of stock until next week."],
];

const responses = {
  model: "gpt-4.1",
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
    { role: "user", content: "Thanks. Which day did you say the oak desk arrives?" },
  ],
};

// Each with a budget that cuts into it.
export const SAMPLES = {
  chat: { request: chat, budget: 400 },
  messages: { request: messages, budget: 1400 },
  responses: { request: responses, budget: 300 },
};
