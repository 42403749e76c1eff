package main

func Example() {
	main()
	// Output: heat by rank: [473.19 66.15 44.77 415.89]
}
