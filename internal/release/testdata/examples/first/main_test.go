package main

func Example() {
	main()
	// Output: 123.9
}
