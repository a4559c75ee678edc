"""The fictional book catalog of the synthetic data set. A title's words reveal its genre."""

from typing import NamedTuple


class Genre(NamedTuple):
    department: str
    name: str
    subgenres: str  # separated by "|"
    title_templates: str  # separated by "|", each with a placeholder for an adjective and one for a noun
    adjectives: str  # separated by spaces
    nouns: str  # separated by spaces

    def get_category_path(self, rank: int) -> list[str]:
        """Return the path of the item at popularity `rank` within this genre."""
        subgenres = self.subgenres.split("|")
        return [self.department, self.name, subgenres[rank % len(subgenres)]]

    def generate_title(self, rank: int) -> str:
        """Return a unique title for `rank`. Adjacent ranks share no word, since lists show them together."""
        templates, adjectives, nouns = self.title_templates.split("|"), self.adjectives.split(), self.nouns.split()
        quotient, noun_index = divmod(rank, len(nouns))
        quotient, adjective_offset = divmod(quotient, len(adjectives))
        volume, template_offset = divmod(quotient, len(templates))
        template = templates[(template_offset + noun_index + adjective_offset) % len(templates)]
        title = template.format(adjectives[(noun_index + adjective_offset) % len(adjectives)], nouns[noun_index])
        return f"{title}, Book {volume + 1}" if volume else title


GENRES = (
    Genre(
        "Fiction",
        "Science fiction",
        "Space opera|Robots|First contact",
        "The {} {}|Signal from the {} {}|Beyond the {} {}",
        "Silent Outer Ninth Frozen Drifting Last Hollow Binary Distant",
        "Orbit Nebula Starship Colony Android Moon Galaxy Reactor Comet Planet",
    ),
    Genre(
        "Fiction",
        "Mystery",
        "Detectives|Noir|Courtroom",
        "The {} {}|The Case of the {} {}|Death and the {} {}",
        "Missing Crooked Midnight Second Locked Poisoned Nameless False Burnt",
        "Alibi Witness Letter Inspector Verdict Lodger Ledger Suspect Key Widow",
    ),
    Genre(
        "Non-fiction",
        "Cooking",
        "Baking|Weeknights|Feasts",
        "The {} {}|Recipes from the {} {}|A Year with the {} {}",
        "Honest Slow Little Smoky Sunday Frugal Spiced Rustic Golden",
        "Kitchen Oven Pantry Skillet Table Bakery Stockpot Larder Grill Loaf",
    ),
    Genre(
        "Fiction",
        "Fantasy",
        "Epic|Folk tales|Wizardry",
        "The {} {}|Song of the {} {}|Heir to the {} {}",
        "Ashen Thorned Sleeping Silver Cursed Elder Winter Broken Emerald",
        "Dragon Crown Sorcerer Throne Griffin Blade Realm Witch Rune Tower",
    ),
    Genre(
        "Non-fiction",
        "Travel",
        "On foot|By sea|By rail",
        "The {} {}|Across the {} {}|Postcards from the {} {}",
        "Northern Long Salt Windward High Empty Amber Southern Wild",
        "Coast Trail Islands Desert Fjords Steppe Valley Delta Passes Road",
    ),
    Genre(
        "Non-fiction",
        "Science",
        "Maths|Physics|Life",
        "The {} {}|A Short History of the {} {}|In Search of the {} {}",
        "Curious Elegant Restless Hidden Perfect Unlikely Humble Infinite Tangled",
        "Atom Theorem Cell Equation Genome Prime Photon Neuron Fossil Proof",
    ),
)
