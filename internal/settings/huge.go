package settings

// HugePages says when the library allocates a window's memory in hugetlb pages.
// If the pool has too few, the window always gets small ones.
type HugePages uint8

// The policies for huge pages have the names of those for adoption.
const (
	HugeAuto   = HugePages(AdoptAuto) // if malloc has them, and the window fills one
	HugeAlways = HugePages(AdoptAlways)
	HugeNever  = HugePages(AdoptNever)
)

// ParseHugePages reads auto, always or never, in any letter case.
func ParseHugePages(text string) (HugePages, error) {
	policy, ok := parseAdoption(text)
	if !ok {
		return HugeAuto, invalid("huge pages ", text, adoptionForms)
	}
	return HugePages(policy), nil
}
