# The tests build the component for conda-forge's Open MPI 5, which has no internal headers, with Debian 13's.
DEPS_TARGETS += openmpi5-headers openmpi5-parameters

OPENMPI5_HEADERS = $(CACHE)/openmpi-5-headers

.PHONY: openmpi5-headers openmpi5-parameters

# Unpacked, never installed, and with private package lists from the mirror that this machine uses.
openmpi5-headers:
	set -e; test -d $(OPENMPI5_HEADERS) && exit; \
	mirror=$$(. /etc/os-release; apt-get indextargets --no-release-info --format '$$(REPO_URI)' "Release: $$VERSION_CODENAME" | head -n 1); \
	work=$(OPENMPI5_HEADERS).new; rm -rf $$work; mkdir -p $$work/lists/partial $$work/cache $$work/parts; cd $$work; touch status; \
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $$mirror trixie main" >sources.list; \
	apt() { apt-get -qq -oAcquire::Retries=3 -oAcquire::Languages=none -oAPT::Sandbox::User=$$(id -un) \
		-oDir::Etc::SourceList="$$PWD/sources.list" -oDir::Etc::SourceParts="$$PWD/parts" \
		-oDir::State::Lists="$$PWD/lists" -oDir::State::Status="$$PWD/status" -oDir::Cache="$$PWD/cache" "$$@"; }; \
	apt --error-on=any update; \
	apt download libopenmpi-dev libpmix-dev; \
	for package in *.deb; do dpkg-deb -x $$package root; done; \
	mv root/usr/lib/*/openmpi/include/openmpi headers; \
	mv root/usr/lib/*/pmix2/include/*.h headers; \
	mv headers $(OPENMPI5_HEADERS); \
	rm -rf $$work

# As Debian does. Without a network for UCX, osc/ucx prints an error at each window, and crashes if two threads make one.
openmpi5-parameters: newer-mpis
	file=$(OPENMPI5)/etc/openmpi-mca-params.conf; test ! -f $$file || grep -q '^osc =' $$file || echo 'osc = ^ucx' >>$$file
