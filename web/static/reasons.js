// The explanation of each reason code. docs/ranking.md has the exact conditions.

export const REASON_DESCRIPTIONS = {
  popular: "Ranked by its feedback from all users.",
  trending: "It is liked more often than usual at the moment.",
  new: "It is a recent addition, or has no feedback yet.",
  explore: "It is new, and is shown to collect feedback.",
  similar: "The same users liked both it and a liked or selected item.",
  content: "Its description or categories resemble those of the selected item.",
  title: "Its title shares a rare word with a recent item.",
  category: "It shares a category with a liked or selected item.",
  interests: "It is in a category that the user stated as an interest.",
  predicted: "The model predicts from earlier feedback that the user will like it.",
  neighbours: "Users with feedback on the same items rated it well.",
  cluster: "Users in the same cluster liked it.",
  friends: "Someone whom the user follows liked it.",
  network: "A follower, or a friend of a friend, liked it.",
  attributes: "Users with a common attribute, such as age, liked it.",
  perception: "Users with a similar perception vector liked it.",
};
