Amenity: Something that a restaurant offers beside food, such as parking
Cuisine: A style of cooking
Dish: A food or a drink that one can order
Hours: When a restaurant is open
Location: Where a restaurant is, or should be
Price: What it costs
Rating: How good it is said to be
Restaurant_Name: The name of a restaurant
