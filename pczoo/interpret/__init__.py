"""From fitted topics to findings: tables, outcomes, prevalence and explanations."""
