PER: The name of a person
ORG: The name of a company, an institution or a team
LOC: The name of a country, a city or another place
MISC: Another name, such as a nationality, an event or a product
