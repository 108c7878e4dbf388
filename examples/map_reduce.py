"""A cell gives each review to a concurrent subagent, and counts their answers, which are checked against a schema."""

from deepagents import SubAgent, create_deep_agent
from scripted import choose_model, show

from jsrepl import CodeInterpreterMiddleware

CELL = """
const responseSchema = {
  type: "object",
  properties: { topic: { enum: ["battery", "screen", "delivery"] } },
  required: ["topic"],
};
const reviews: string[] = await tools.listReviews();
const labels: { topic: string }[] = await Promise.all(
  reviews.map((description) => task({ description, subagentType: "labeller", responseSchema })),
);

const topics = [...Map.groupBy(labels, (label) => label.topic)].sort(([, a], [, b]) => b.length - a.length);
`Complaints: ${topics.map(([topic, rows]) => `${topic} ${rows.length}`).join(", ")}.`
"""

LABELLER: SubAgent = {
    "name": "labeller",
    "description": "Names the topic of one review.",
    "system_prompt": "Say what this review complains about: battery, screen or delivery.",
    "tools": [],
}


def list_reviews() -> list[str]:
    """Gives the text of every review."""
    return [
        "The battery is flat by noon.",
        "My screen flickers in the cold.",
        "The delivery took three weeks.",
        "After a month the battery holds half its charge.",
        "I cannot read the screen in sunlight.",
        "The battery gets hot.",
    ]


def scripted_labeller(review: str) -> dict[str, str]:
    return {"topic": next(topic for topic in ("battery", "screen", "delivery") if topic in review)}


with choose_model(CELL, subagent=scripted_labeller) as model:
    interpreter = CodeInterpreterMiddleware(ptc=["list_reviews"])
    agent = create_deep_agent(model, tools=[list_reviews], subagents=[LABELLER], middleware=[interpreter])
    question = "What do the reviews complain about most? In js_eval, have a labeller read each one."
    for mode, data in agent.stream({"messages": question}, stream_mode=["custom", "values"]):
        if mode == "values":
            messages = data["messages"]
        elif data["type"] == "subagent" and data["phase"] == "complete":
            print(f"{data['subagent_type']} finished {data['label']!r}")
    print()
    show(messages)
