---
default_branch: main
unreleased_version_title: In development
